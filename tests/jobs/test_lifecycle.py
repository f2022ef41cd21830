import os
import signal
import socket
import subprocess
from contextlib import ExitStack

from tests.service import ENDLESS, WAIT, refusal, serving, start, until


def processes():
    """The parent of each living process."""
    lines = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True).splitlines()
    return {int(pid): int(parent) for pid, parent, state in map(str.split, lines) if not state.startswith("Z")}


def trainer_of(process):
    [trainer] = [pid for pid, parent in processes().items() if parent == process.pid]
    return trainer


def test_a_failed_job_says_why_and_has_no_result(server):
    job = server.job(WAIT, columns={"smoker": {"type": "number"}})
    assert (job["status"], job["model"]) == ("failed", None) and "column 'smoker'" in job["error"]
    assert job["error"] in refusal(server.get(f"/jobs/{job['id']}/result"), 409)
    refusal(server.post(f"/jobs/{job['id']}/cancel"), 409)


def test_during_training_the_api_answers_guards_the_dataset_and_cancels(server):
    model = server.model()
    job, queued = server.job(**ENDLESS), server.job()
    server.running(job)
    trainer = trainer_of(server.process)
    with ExitStack() as stack:
        address = (server.base_url.host, server.base_url.port)
        waiting = [stack.enter_context(socket.create_connection(address, timeout=60)) for _ in range(200)]
        for client in waiting:
            client.sendall(f"GET /jobs/{job['id']} HTTP/1.1\r\nHost: localhost\r\nPrefer: wait=600\r\n\r\n".encode())
        assert server.post("/impute", json={"model": model, "rows": [{}]}).is_success
        assert job["id"] in refusal(server.delete(f"/datasets/{job['dataset']}"), 409)
        refusal(server.get(f"/jobs/{job['id']}/result"), 409)
        assert server.look(job, {"Prefer": "wait=1"})["status"] == "running"
        assert [server.post(f"/jobs/{each['id']}/cancel").json()["status"] for each in (queued, job)] == [
            "cancelled"
        ] * 2
        assert all(client.recv(12) == b"HTTP/1.1 200" for client in waiting)
    until(lambda: trainer not in processes())
    assert server.model() and server.look(queued)["model"] is None
    assert server.delete(f"/datasets/{job['dataset']}").status_code == 204


def test_a_killed_trainer_fails_only_its_own_job(server):
    job, following = server.job(**ENDLESS), server.job()
    server.running(job)
    os.kill(trainer_of(server.process), signal.SIGKILL)
    assert "memory" in server.look(job, WAIT)["error"]
    assert server.look(following, WAIT)["status"] == "succeeded"


def test_jobs_survive_kill_and_ctrl_c_and_nothing_is_left_running(tmp_path):
    with serving(tmp_path) as server:
        job = server.job(method="ae", name="tough", options={"epochs": 200})
        queued = server.job()
        server.running(job)
        trainer = trainer_of(server.process)
        server.stop(signal.SIGKILL)
        until(lambda: trainer not in processes())
    with serving(tmp_path) as server:
        until(lambda: server.look(job)["progress"] == 0)
        server.running(job)
        trainer = trainer_of(server.process)
        assert server.stop(signal.SIGINT) in (0, 130)
        assert trainer not in processes() and "Traceback" not in (tmp_path / "log").read_text()
    with serving(tmp_path, "--no-worker") as server:
        assert server.look(job)["status"] == "queued"
        worker = start(tmp_path, "worker")
        try:
            assert [server.look(each, WAIT)["status"] for each in (job, queued)] == ["succeeded"] * 2
        finally:
            worker.terminate()
        assert worker.wait(30) == 0
        assert [model["version"] for model in server.get("/models?name=tough").json()["items"]] == [1]
