"""Jobs in parts, on real workers of both kinds of store."""

import json
from collections import Counter

import pandas as pd
import pytest

from imputo.example import example_rows
from imputo.io.writing import MEDIA_TYPES
from tests.service import WAIT, until

pytestmark = pytest.mark.slow
PARTS = 4
TABLE = pd.concat([pd.DataFrame(example_rows(2000))] * 10 * PARTS, ignore_index=True)


def upload(api, table):
    return api.post("/datasets", content=table.to_csv(index=False)).raise_for_status().json()["id"]


@pytest.fixture(scope="module")
def large(cluster):
    fields = {"kind": "impute", "format": "parquet", "certainty": True, "seed": 0}
    return fields | {"model": cluster.api.model(), "dataset": upload(cluster.api, TABLE)}


@pytest.fixture(scope="module")
def expected(cluster, large):
    """What one process gives, without a job."""
    options = {name: large[name] for name in ("model", "certainty", "seed")}
    sent = {"content": TABLE.to_csv(index=False), "headers": {"Accept": MEDIA_TYPES["parquet"]}}
    return cluster.api.post("/impute", params=options, **sent).raise_for_status().content


def result(api, job):
    return api.get(f"/jobs/{job['id']}/result", headers=WAIT).raise_for_status().content


def parts_done(api, job):
    lines = [json.loads(line) for line in api.log().splitlines() if '"Part done"' in line]
    return Counter(line["part"] for line in lines if line["job"] == job["id"])


@pytest.mark.parametrize("moment", ["part-2", "join"])
def test_after_a_kill_finished_parts_are_not_done_again(cluster, large, expected, moment):
    api, [worker] = cluster.api, cluster.workers
    with cluster.holding(moment) as is_held:
        job = api.job(**large)
        is_held()
        progress = api.look(job)["progress"]
        assert 0.4 < progress < 0.9 and cluster.stored("parts") == len(parts_done(api, job)) >= 2
        cluster.kill(worker)
    assert api.look(job)["progress"] == progress
    cluster.start_worker()
    assert result(api, job) == expected and parts_done(api, job) == Counter(range(PARTS))
    cluster.assert_sound()


def test_a_small_job_passes_large_ones_which_block_no_worker_while_they_wait(cluster, large, expected):
    api = cluster.api
    with cluster.holding("part-1") as is_held:
        first = api.job(**large)
        is_held()
        second, small = api.job(**large), api.job()
    assert [result(api, job) for job in (first, second)] == [expected] * 2
    ends = [api.look(job)["finished_at"] for job in (small, first, second)]
    assert ends == sorted(ends)


def test_cancelling_stops_all_parts_and_deletes_their_files(cluster, large):
    api = cluster.api
    with cluster.holding("part-1") as is_held:
        job = api.job(**large)
        is_held()
        assert cluster.stored("parts") and api.post(f"/jobs/{job['id']}/cancel").json()["status"] == "cancelled"
        assert api.model()  # The worker is free, though its part was never let go.
    cluster.assert_sound()
    assert parts_done(api, job) == {0: 1} and api.look(job)["status"] == "cancelled"


def test_the_time_limit_is_for_all_parts_together(cluster, large):
    with cluster.holding("part-1"):
        assert "time limit of 3 seconds" in cluster.api.job(WAIT, **large, timeout=3)["error"]
    cluster.assert_sound()


def test_two_workers_share_a_job_and_give_what_one_gives(cluster, large, expected):
    api, spoilt = cluster.api, TABLE.astype({"age": object})
    spoilt.loc[[5000, 70_000], "age"] = "old"
    evaluation = {"kind": "evaluate", "dataset": api.dataset(), "options": {"methods": ["mean"], "repeats": 3}}

    def ranking():
        [ranked] = json.loads(result(api, api.job(**evaluation)))["ranking"]
        return {name: value for name, value in ranked.items() if not name.endswith("_seconds")}

    alone, second = ranking(), cluster.start_worker()
    assert ranking() == alone
    with cluster.holding("part-0") as is_held:
        job = api.job(**large)
        is_held()
        until(lambda: len(parts_done(api, job)) == PARTS - 1)
    assert result(api, job) == expected
    with cluster.holding("part-0") as is_held:
        job = api.job(**large | {"dataset": upload(api, spoilt)})
        is_held()
        until(lambda: len(parts_done(api, job)) == 2)
    assert "Row 5001, column 'age'" in api.look(job, WAIT)["error"]
    cluster.assert_sound()
    cluster.kill(second)
    assert "Traceback" not in api.log() and '"exception"' not in api.log()
