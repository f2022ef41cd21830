"""What happens when memory, time or the disk run out."""

import resource

import psutil
import pytest

from imputo.example import example_rows
from tests.faults.cluster import Cluster, half_sent_upload
from tests.service import WAIT, job_process, refusal

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), max_requests=2) as running:
        yield running


@pytest.mark.parametrize(("point", "cause"), [("allocation", "out of memory"), ("gpu-full", "out of GPU memory")])
def test_a_failed_allocation_fails_only_its_job(cluster, point, cause):
    with cluster.holding(point) as is_held:
        job, following = cluster.named_job(), cluster.named_job()
        is_held()
    assert cause in cluster.api.look(job, WAIT)["error"]
    assert cluster.api.look(following, WAIT)["status"] == "succeeded"


def test_too_many_uploads_at_once_are_turned_away(cluster):
    api = cluster.api
    with half_sent_upload(api) as first, half_sent_upload(api) as second:
        answer = api.post("/datasets", json={"rows": [{"a": 1}]})
        assert "IMPUTO_MAX_REQUESTS" in refusal(answer, 503) and answer.headers["retry-after"] == "1"
        assert api.get("/health").is_success and first() == second() == b"HTTP/1.1 201"
    assert api.dataset()


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_a_full_disk_gives_clear_errors_and_damages_nothing(cluster):
    """A limit on the size of files makes these processes' writes fail as a full disk would, and nobody else's."""
    api, [worker] = cluster.api, cluster.workers
    model, dataset = api.model(), api.dataset(example_rows(2000))
    rows = [row | {"note": f"{hash(str(row)):x}" * 30} for row in example_rows(20_000)]
    processes = [psutil.Process(api.process.pid), job_process(worker)]

    def leave_room(size):
        for process in filter(psutil.Process.is_running, processes):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    try:
        processes[1].rlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        assert "disk is full" in api.job(WAIT, kind="impute", model=model, dataset=dataset)["error"]
        leave_room(100_000)
        assert "disk is full" in refusal(api.post("/datasets", json={"rows": rows}), 507)
        leave_room(0)
        assert "disk" in refusal(api.post("/jobs", json={"dataset": dataset}), 503)
        assert api.post("/impute", json={"model": model, "rows": [{"age": None}]}).is_success
    finally:
        leave_room(resource.RLIM_INFINITY)
    assert api.finished(kind="impute", model=model, dataset=api.dataset(rows))
    assert cluster.stored("results") == 1
    cluster.assert_sound()


def test_a_job_over_the_memory_limit_fails_alone(cluster):
    api, [worker] = cluster.api, cluster.workers
    assert api.model()
    limit = job_process(worker).memory_info().rss // 2**20 + 200
    cluster.kill(worker)
    cluster.start_worker(job_memory_mb=limit)
    with cluster.holding("greedy"):
        assert "IMPUTO_JOB_MEMORY_MB" in api.job(WAIT)["error"]
    assert api.model()
    cluster.assert_sound()
