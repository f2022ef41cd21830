"""Runs the real `imputo` command, and talks to it over HTTP."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from imputo.example import example_rows

WAIT = {"Prefer": "wait=120"}
ENDLESS = {"method": "ae", "options": {"epochs": 10_000, "most_steps": 1_000_000}}
IMPUTO = (sys.executable, "-m", "imputo")


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(**settings):
    """Names in capitals are variables as they stand, and the others are Imputo's settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("IMPUTO_", "AWS_"))}
    return kept | {name if name.isupper() else f"IMPUTO_{name.upper()}": str(value) for name, value in settings.items()}


def start(store, *arguments, program=IMPUTO, **settings):
    with (store / "log").open("a") as log:
        return subprocess.Popen(
            [*program, *arguments], env=environment(store=store, **settings), stdout=log, stderr=log
        )


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def job_process(process):
    """The child of the template process, under a worker."""
    [template] = psutil.Process(process.pid).children()
    [child] = until(template.children)
    return child


class Server(httpx.Client):
    def __init__(self, store, *arguments, **settings):
        port = free_port()
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=150, trust_env=False)
        self.store, self.process = store, start(store, "serve", "--port", str(port), *arguments, **settings)

    def is_up(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.get("/health").is_success
        except httpx.TransportError:
            return False

    def log(self):
        return (self.store / "log").read_text()

    def files(self, folder):
        return sorted((self.store / folder).glob("*"))

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.process.wait(60)

    def dataset(self, rows=None, **params):
        return (
            self.post("/datasets", params=params, json={"rows": rows or example_rows(60)})
            .raise_for_status()
            .json()["id"]
        )

    def job(self, headers=None, **body):
        defaults = {"dataset": body.get("dataset") or self.dataset()} | ({} if "kind" in body else {"method": "mean"})
        answer = self.post("/jobs", json=defaults | body, headers=headers)
        assert answer.status_code == 202, answer.text
        return answer.json()

    def finished(self, **body):
        job = self.job(WAIT, **body)
        assert job["status"] == "succeeded", job
        return job

    def model(self, **body):
        return self.finished(**body)["model"]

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
