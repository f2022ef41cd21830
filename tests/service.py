"""Runs the real `imputo` command, and talks to it over HTTP."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

from imputo.example import example_rows

WAIT = {"Prefer": "wait=120"}
ENDLESS = {"method": "ae", "options": {"epochs": 10_000, "most_steps": 1_000_000}}


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return found


def start(store, *arguments, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("IMPUTO_")}
    environment |= {f"IMPUTO_{name.upper()}": str(value) for name, value in {"store": store, **settings}.items()}
    with (store / "log").open("a") as log:
        return subprocess.Popen([sys.executable, "-m", "imputo", *arguments], env=environment, stdout=log, stderr=log)


class Server(httpx.Client):
    def __init__(self, store, *arguments, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=150, trust_env=False)
        self.store, self.process = store, start(store, "serve", "--port", str(port), *arguments, **settings)

    def is_up(self):
        assert self.process.poll() is None, (self.store / "log").read_text()
        try:
            return self.get("/health").is_success
        except httpx.TransportError:
            return False

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.process.wait(30)

    def dataset(self, rows=None, **params):
        return (
            self.post("/datasets", params=params, json={"rows": rows or example_rows(60)})
            .raise_for_status()
            .json()["id"]
        )

    def job(self, headers=None, **body):
        body = {"method": "mean", "dataset": body.get("dataset") or self.dataset()} | body
        return self.post("/jobs", json=body, headers=headers).raise_for_status().json()

    def model(self, **body):
        job = self.job(WAIT, **body)
        assert job["status"] == "succeeded", job
        return job["model"]

    def look(self, job, headers=None):
        return self.get(f"/jobs/{job['id']}", headers=headers).json()

    def running(self, job):
        return until(lambda: (seen := self.look(job))["status"] == "running" and seen["progress"] > 0)


@contextmanager
def serving(store, *arguments, **settings):
    server = Server(store, *arguments, **settings)
    try:
        until(server.is_up)
        yield server
    finally:
        server.process.kill()
        server.process.wait()
        server.close()


def refusal(answer, status):
    """The detail of a problem document."""
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json"), answer.text
    assert answer.json()["status"] == status
    return answer.json()["detail"]
