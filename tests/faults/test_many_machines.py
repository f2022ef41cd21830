"""Workers that share only PostgreSQL and S3."""

import signal

import pytest

from tests.backends import remote_settings
from tests.faults.cluster import Cluster
from tests.service import WAIT, free_port, refusal, start, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres, s3):
    with Cluster(tmp_path_factory.mktemp("cluster"), **remote_settings(postgres, s3)) as running:
        yield running


def test_nothing_but_scratch_is_kept_on_the_machine(cluster):
    job = cluster.api.finished(kind="impute", model=cluster.api.model(), format="csv")
    assert len(cluster.api.get(f"/jobs/{job['id']}/result").text.splitlines()) == 61
    assert {path.name for path in cluster.folder.iterdir()} == {"holds", "log", "scratch"}
    assert cluster.stored("results") == 1
    cluster.api.delete(f"/jobs/{job['id']}/result")
    assert cluster.stored("results") == 0


def test_a_nul_in_a_name_is_refused(cluster):
    assert "NUL" in refusal(cluster.api.get("/datasets/a%00b"), 422)
    assert "NUL" in refusal(cluster.api.post("/impute", json={"model": "a\0b", "rows": []}), 422)


def test_a_database_crash_gives_clear_errors_and_costs_no_job(cluster, postgres):
    api, model = cluster.api, cluster.api.model()
    with cluster.holding("training") as is_held:
        job, following = cluster.named_job(), cluster.named_job()
        is_held()
        postgres.crash()
    try:
        for answer in (
            api.get("/health"),
            api.get("/jobs"),
            api.post("/datasets", json={"rows": [{"a": 1}]}),
            api.post("/impute", json={"model": model, "rows": []}),
        ):
            assert "database does not answer" in refusal(answer, 503) and answer.headers["retry-after"]
        assert api.get("/health/live").is_success and "imputo_database_up 0" in api.get("/metrics").text
        until(lambda: "waiting for the store" in api.log())
    finally:
        postgres.start()
    assert [api.look(each, WAIT)["status"] for each in (job, following)] == ["succeeded"] * 2
    assert cluster.versions(job) == [1] and api.log().count(f'"Job started", "job": "{job["id"]}"') == 1
    cluster.assert_sound()


def test_a_stalled_worker_that_wakes_after_its_replacement_publishes_nothing(cluster, tmp_path):
    api, [stalled] = cluster.api, cluster.workers
    with cluster.holding("stored-models") as is_held:
        job = cluster.named_job()
        is_held()
        cluster.start_worker(tmp_path)
        assert api.model()  # two jobs at once
        stalled.send_signal(signal.SIGSTOP)
    try:
        ended = api.look(job, WAIT)
    finally:
        stalled.send_signal(signal.SIGCONT)
    until(lambda: "Task abandoned" in api.log() and api.get("/health").json()["workers"] == 2)
    assert ended["status"] == "succeeded" and api.look(job) == ended and cluster.versions(job) == [1]
    cluster.assert_sound()


def test_a_live_worker_takes_over_from_a_dead_one_on_another_machine(cluster, tmp_path):
    for worker in list(cluster.workers):
        cluster.kill(worker)
    (tmp_path / "elsewhere").mkdir()
    with cluster.holding("training") as is_held:
        job, dying = cluster.named_job(), cluster.start_worker(tmp_path / "elsewhere", wait=False)
        is_held()
        cluster.start_worker()
        cluster.kill(dying)
    assert (cluster.api.look(job, WAIT)["status"], cluster.versions(job)) == ("succeeded", [1])
    cluster.assert_sound()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "file storage refuses the secret"),
        ({"database_url": "postgresql://imputo:database-password@127.0.0.1:{port}/a"}, "database cannot be opened"),
    ],
)
def test_a_store_that_cannot_be_reached_stops_the_start(cluster, tmp_path, wrong, cause):
    wrong = {name: value.format(port=free_port()) for name, value in wrong.items()}
    assert start(tmp_path, "worker", **cluster.settings | wrong).wait() == 1
    log = (tmp_path / "log").read_text()
    assert cause in log and "Traceback" not in log and "database-password" not in log
