"""An API and its workers as separate processes, on either kind of store."""

import json
import os
import socket
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

from imputo.example import example_rows
from tests.backends import bucket
from tests.service import Server, descendants, is_gone, start, until

ROOT = Path(__file__).parents[2]
HOLDING = (sys.executable, "-m", "tests.faults.holding")
KEY = "a-key-that-no-log-may-hold"
BODY = json.dumps({"rows": example_rows(4000)}).encode()


@contextmanager
def half_sent_upload(api):
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=120) as connection:
        headers = f"Host: a\r\nAuthorization: Bearer {KEY}\r\nContent-Length: {len(BODY)}\r\nExpect: 100-continue"
        connection.sendall(f"POST /datasets HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")  # the route has begun to read
        connection.sendall(BODY[:-1000])

        def finish():
            connection.sendall(BODY[-1000:])
            return connection.recv(12)

        yield finish


class Cluster:
    def __init__(self, folder, api_arguments=(), **settings):
        self.folder, self.holds, self._api_arguments = folder, folder / "holds", api_arguments
        self.holds.mkdir()
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        self.settings = {"HOLDS": self.holds, "PYTHONPATH": path, "dead_after_seconds": 8, "api_keys": KEY} | settings
        self.api, self.workers = None, []

    def __enter__(self):
        try:
            self.start_worker(wait=False)
            self.start_api()
            self._await_workers()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in [*self.workers, *([self.api.process] if self.api else [])]:
            self.kill(process)

    def start_api(self):
        self.api = Server(self.folder, "--no-worker", *self._api_arguments, program=HOLDING, **self.settings)
        self.api.headers["Authorization"] = f"Bearer {KEY}"
        until(self.api.is_up)

    def start_worker(self, folder=None, wait=True, **settings):
        """With a folder of its own, it is as good as on another machine."""
        self.workers.append(start(folder or self.folder, "worker", program=HOLDING, **self.settings | settings))
        if wait:
            self._await_workers()
        return self.workers[-1]

    def _await_workers(self):
        until(lambda: self.api.get("/health").json().get("workers") == len(self.workers))

    def kill(self, process):
        """kill -9, which must take along whatever the process had started."""
        if process in self.workers:
            self.workers.remove(process)
        if process.poll() is None:
            started = descendants(process)
            process.kill()
            process.wait()
            until(lambda: all(map(is_gone, started)))

    @contextmanager
    def holding(self, point):
        """Gives a call that waits until a process has reached the point."""
        held = self.holds / f"{point}.held"
        (self.holds / point).touch()
        try:
            yield lambda: until(held.exists)
        finally:
            (self.holds / point).unlink(missing_ok=True)
            held.unlink(missing_ok=True)

    def named_job(self, **body):
        """Each time that it is published, its name gets a version."""
        return self.api.job(name=f"model-{uuid.uuid4().hex}", **body)

    def versions(self, job):
        return [model["version"] for model in self.api.get("/models", params={"name": job["name"]}).json()["items"]]

    def stored(self, kind):
        if "storage_url" in self.settings:
            return len(bucket(self.settings).list(kind).collect())
        return len(self.api.files(kind))

    def assert_sound(self):
        """Each record has its file, each file its record, and nothing is left of work that was cut short."""
        for kind in ("datasets", "models"):
            until(lambda kind=kind: self.stored(kind) == self.api.get(f"/{kind}").json()["total"], 60)
        until(lambda: not self.stored("parts"), 60)
        scratch = self.folder / "scratch"
        until(lambda: not [path for path in scratch.glob("*/*") if path.suffix != ".db"], 60)  # but for the metrics
        for model in self.api.get("/models").json()["items"]:
            assert self.api.post("/impute", json={"model": model["id"], "rows": [{"age": None}]}).is_success
        log = self.api.log()
        assert not any(secret in log for secret in (KEY, "database-password", "s3-secret", "database is locked"))
