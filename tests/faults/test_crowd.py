"""32 clients at once, against two API processes and two workers."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from imputo.example import example_rows
from tests.faults.cluster import Cluster
from tests.service import WAIT, until

pytestmark = pytest.mark.slow

ROWS, SECONDS = example_rows(60), 60


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, backend):
    settings = backend | {"dead_after_seconds": 30, "max_queued_jobs": 20}
    with Cluster(tmp_path_factory.mktemp("cluster"), ("--processes", "2"), **settings) as running:
        running.start_worker()
        yield running


def client_of(api):
    return httpx.Client(base_url=api.base_url, headers=api.headers, timeout=120, trust_env=False)


def test_a_minute_of_mixed_requests_meets_no_fault(cluster):
    api = cluster.api
    datasets, jobs, seen = [api.dataset()], [], Counter()
    api.put(f"/models/{api.model(name='crowd')}/aliases/prod").raise_for_status()
    deadline = time.monotonic() + SECONDS

    def act(http, choose):
        def submit(**body):
            answer = http.post("/jobs", json={"dataset": choose(datasets[-5:]), **body})
            jobs.extend([answer.json()] * answer.is_success)
            return answer

        def upload():
            answer = http.post("/datasets", json={"rows": ROWS})
            datasets.append(answer.raise_for_status().json()["id"])
            return answer

        def some_model():
            return choose(http.get("/models?limit=5").json()["items"])["id"]

        return {
            "upload": (upload, {201}),
            "train": (lambda: submit(method="mean", name="crowd"), {202, 404, 429}),
            "bulk": (lambda: submit(kind="impute", model="crowd@prod"), {202, 404, 429}),
            "impute": (lambda: http.post("/impute", json={"model": "crowd@prod", "rows": ROWS[:3]}), {200}),
            "promote": (lambda: http.put(f"/models/{some_model()}/aliases/prod"), {200, 404}),
            "delete model": (lambda: http.delete(f"/models/{some_model()}"), {204, 404, 409}),
            "delete dataset": (lambda: http.delete(f"/datasets/{choose(datasets[-20:])}"), {204, 404, 409}),
        }

    def behave(seed):
        choose = random.Random(seed).choice
        with client_of(api) as http:
            actions = act(http, choose)
            while time.monotonic() < deadline:
                action, expected = actions[name := choose([*actions, "impute", "impute"])]
                answer = action()
                assert answer.status_code in expected, (name, answer.text)
                seen[name] += answer.is_success

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(behave, range(32)))
    assert len(+seen) == 7, seen
    assert {(ended := api.look(job, WAIT))["error"] or ended["status"] for job in jobs} == {"succeeded"}
    assert cluster.stored("results") == sum(job["kind"] == "impute" for job in jobs)
    assert '"level": "error"' not in api.log()
    cluster.assert_sound()


def test_every_process_sees_a_moved_alias_and_a_deletion_at_once_and_metrics_count_them_all(cluster):
    api = cluster.api

    def answers(reference):
        """Each on a new connection, which either process may take."""
        body = {"model": reference, "rows": []}
        return {api.post("/impute", json=body, headers={"Connection": "close"}).json().get("model") for _ in range(20)}

    def refused():
        series = 'imputo_request_seconds_count{method="POST",route="/impute",status="404"} '
        return float((api.get("/metrics").text.partition(series)[2] or "0").split()[0])

    old, new, before = api.model(name="moving"), api.model(name="moving"), refused()
    for model in (old, new):
        api.put(f"/models/{model}/aliases/prod")
        assert answers("moving@prod") == {model}
    api.delete(f"/models/{old}")
    assert answers(old) == {None}
    until(lambda: refused() == before + 20, 10)
