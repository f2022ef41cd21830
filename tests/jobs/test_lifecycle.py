import socket
from contextlib import ExitStack

from tests.service import ENDLESS, WAIT, is_gone, job_process, refusal, until


def test_a_failed_job_says_why_and_has_no_result(server):
    job = server.job(WAIT, columns={"smoker": {"type": "number"}})
    assert (job["status"], job["model"]) == ("failed", None) and "column 'smoker'" in job["error"]
    assert job["error"] in refusal(server.get(f"/jobs/{job['id']}/result"), 409)
    refusal(server.post(f"/jobs/{job['id']}/cancel"), 409)


def test_during_training_the_api_answers_guards_the_dataset_and_cancels(server):
    model = server.model()
    job, queued = server.job(**ENDLESS), server.job()
    server.running(job)
    trainer = job_process(server.process)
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
    until(lambda: is_gone(trainer))
    assert server.model() and server.look(queued)["model"] is None
    assert server.delete(f"/datasets/{job['dataset']}").status_code == 204


def test_a_killed_trainer_fails_only_its_own_job(server):
    job, following = server.job(**ENDLESS), server.job()
    server.running(job)
    job_process(server.process).kill()
    assert "memory" in server.look(job, WAIT)["error"]
    assert server.look(following, WAIT)["status"] == "succeeded"
