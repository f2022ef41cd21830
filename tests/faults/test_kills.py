"""kill -9 of each kind of process, at each moment at which something could be lost."""

import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from imputo.jobs.attempt import MOST_CRASHES
from tests.faults.cluster import BODY, half_sent_upload
from tests.service import WAIT, descendants, is_gone, job_process, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("victim", "moment"),
    [
        *((victim, moment) for victim in ("api", "worker", "child") for moment in ("training", "stored-models")),
        ("child", "half-written"),
    ],
)
def test_a_kill_during_two_uploads_and_a_job_loses_nothing(cluster, victim, moment):
    api, [worker] = cluster.api, cluster.workers
    dataset = api.dataset()
    datasets = api.get("/datasets").json()["total"]
    upload = {"content": BODY, "headers": {"Idempotency-Key": uuid.uuid4().hex}}
    with ThreadPoolExecutor() as pool, half_sent_upload(api) as finish_upload:
        with cluster.holding(moment) as job_is_held, cluster.holding("stored-datasets") as upload_is_held:
            job, following = cluster.named_job(dataset=dataset), cluster.named_job(dataset=dataset)
            unrecorded = pool.submit(api.post, "/datasets", **upload)
            job_is_held(), upload_is_held()
            assert (api.look(job)["status"], cluster.versions(job)) == ("running", [])
            assert api.get("/datasets").json()["total"] == datasets
            if victim == "child":
                (child := job_process(worker)).kill()
                until(lambda: is_gone(child))
            else:
                cluster.kill(api.process if victim == "api" else worker)
        if victim == "api":
            assert isinstance(unrecorded.exception(), httpx.TransportError)
            cluster.start_api()
        else:
            assert (unrecorded.result().status_code, finish_upload()) == (201, b"HTTP/1.1 201")
    if victim == "worker":
        cluster.start_worker()

    api = cluster.api
    assert api.post("/datasets", **upload).json()["row_count"] == 4000
    assert api.get("/datasets").json()["total"] == datasets + (1 if victim == "api" else 2)
    ended = api.look(job, WAIT)
    if victim == "child" and moment != "stored-models":
        assert (ended["status"], cluster.versions(job)) == ("failed", []) and "killed" in ended["error"]
    else:
        assert (ended["status"], cluster.versions(job)) == ("succeeded", [1])
    assert (api.look(following, WAIT)["status"], cluster.versions(following)) == ("succeeded", [1])
    cluster.assert_sound()
    assert api.look(job) == ended
    until(lambda: len(list((cluster.folder / "scratch").iterdir())) == 2)


def test_a_job_that_keeps_killing_its_worker_fails_in_the_end_but_not_for_a_clean_stop(cluster):
    job = None
    for death in ["stop", *["kill"] * MOST_CRASHES]:
        with cluster.holding("training") as is_held:
            job = job or cluster.named_job()
            [worker] = cluster.workers or [cluster.start_worker(wait=False)]
            is_held()
            if death == "stop":
                worker.terminate()
                worker.wait(60)
            cluster.kill(worker)
    cluster.start_worker()
    assert f"died {MOST_CRASHES} times" in cluster.api.look(job, WAIT)["error"]


def test_a_killed_template_costs_no_job(cluster):
    [worker] = cluster.workers
    with cluster.holding("training") as is_held:
        job = cluster.named_job()
        is_held()
        (child := job_process(worker)).parent().kill()
    assert cluster.api.look(job, WAIT)["status"] == "succeeded"
    child.kill()
    until(lambda: is_gone(child))
    assert cluster.api.model()


def test_a_stopped_worker_hands_its_job_back_in_its_place(cluster):
    [worker] = cluster.workers
    with cluster.holding("training") as is_held:
        job, following = cluster.named_job(), cluster.named_job()
        is_held()
        started = descendants(worker)
        for process in (*started, worker):  # as a service manager does
            process.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0 and all(map(is_gone, started))
    assert cluster.api.look(job)["status"] == "queued"
    cluster.workers.clear()
    cluster.start_worker()
    first, second = (cluster.api.look(each, WAIT) for each in (job, following))
    assert first["status"] == second["status"] == "succeeded" and first["finished_at"] < second["finished_at"]
    assert "Traceback" not in cluster.api.log()
    cluster.assert_sound()
