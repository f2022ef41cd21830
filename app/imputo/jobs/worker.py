"""Runs queued jobs, one at a time, and takes up again the one that a crash or a restart interrupted."""

import asyncio
import logging
import threading
import time
from typing import Self

from dbos import DBOS, DBOSPortableJSONSerializer
from filelock import FileLock, Timeout

from imputo.jobs.child import Child
from imputo.jobs.queue import APPLICATION, APPLICATION_VERSION, QUEUE, WORKFLOW, find_job, finish
from imputo.jobs.trainer import Message
from imputo.registry.models import add_model
from imputo.registry.records import UNFINISHED, Job, Model
from imputo.registry.store import Store

MOST_CRASHES = 5
# A child is kept between short jobs, since importing torch takes seconds. After a long one it gives its memory back.
KEEP_CHILD_BELOW_SECONDS = 20

log = logging.getLogger(__name__)


class Worker:
    """A store has one active worker, which holds a lock that the system frees at its death. Others stand by.

    So all workers can share one executor id, and whichever starts next recovers the last one's job.
    """

    def __init__(self, store: Store, device: str) -> None:
        self._store, self._device = store, device
        self._lock = FileLock(store.folder / "worker.lock", thread_local=False)
        self._stopping = threading.Event()
        self._busy = threading.Lock()
        self._child: Child | None = None
        self._current: str | None = None
        self._starter = threading.Thread(target=self._start_when_free, daemon=True)

    def __enter__(self) -> Self:
        self._starter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._starter.join()
        if self._lock.is_locked:
            while not self._busy.acquire(timeout=0.05):
                self._kill_child()
            self._kill_child()
            self._busy.release()
            DBOS.destroy(destroy_registry=True)
            self._lock.release()

    def _start_when_free(self) -> None:
        while not self._stopping.is_set():
            try:
                self._lock.acquire(timeout=0.2)
            except Timeout:
                continue
            self._launch()
            return

    def _launch(self) -> None:
        self._child = Child()
        self._store.remove_partial_files()
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._store.url,
                "application_version": APPLICATION_VERSION,
                "executor_id": "worker",
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )

        # Training faults end the job inside the step. Retries are for a registry that is briefly unwritable.
        @DBOS.step(name="train", preemptible=True, retries_allowed=True, max_attempts=8)
        async def train(job_id: str) -> None:
            try:
                await asyncio.to_thread(self._run, job_id)
            except asyncio.CancelledError:
                if self._current == job_id:
                    self._kill_child()
                raise
            if self._stopping.is_set():
                await asyncio.Future()  # an unfinished step is what makes DBOS run the job again

        # The job counts its own crashes, because DBOS counts clean restarts too.
        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
        async def run_job(job_id: str) -> None:
            await train(job_id)

        DBOS.launch()
        DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.1)

    def _kill_child(self) -> None:
        if self._child:
            self._child.kill()

    def _run(self, job_id: str) -> None:
        with self._busy:
            if self._stopping.is_set() or not (job := self._claim(job_id)):
                return
            self._current, began = job_id, time.monotonic()
            outcome: Message = {"error": "The worker hit a fault. The server's log has the details."}
            try:
                outcome = self._train(job)
            except Exception:
                log.exception("Job %s failed", job_id)
            self._current = None
            if "model" not in outcome or time.monotonic() - began > KEEP_CHILD_BELOW_SECONDS:
                self._kill_child()
                self._child = None if self._stopping.is_set() else Child()
            self._conclude(job_id, outcome)

    def _claim(self, job_id: str) -> Job | None:
        with self._store.writing() as session:
            job = find_job(session, job_id)
            if job.status not in UNFINISHED:
                return None
            if job.attempts >= MOST_CRASHES:
                finish(job, "failed", f"The service died {job.attempts} times during this job. Check its memory.")
                return None
            job.status, job.progress, job.attempts = "running", 0.0, job.attempts + 1
            return job

    def _train(self, job: Job) -> Message:
        if not self._child or not self._child.alive:
            self._child = Child()
        task = {name: getattr(job, name) for name in ("method", "options", "columns", "seed")}
        # The model takes the job's id, so that a second attempt overwrites the file of the first.
        paths = {"dataset_path": self._store.dataset_path(job.dataset), "model_path": self._store.model_path(job.id)}
        for message in self._child.train(
            {**task, **{name: str(path) for name, path in paths.items()}, "device": self._device}
        ):
            if "progress" not in message:
                break
            with self._store.writing() as session:
                job = find_job(session, job.id)
                if job.status != "running":
                    break
                job.progress = max(job.progress, round(message["progress"], 3))
        return message

    def _conclude(self, job_id: str, outcome: Message) -> None:
        """The model appears and the job succeeds in one transaction, and only if nobody cancelled it."""
        with self._store.writing() as session:
            job = find_job(session, job_id)
            if job.status == "running" and "model" in outcome:
                asked = {name: getattr(job, name) for name in ("id", "dataset", "name", "method", "options", "seed")}
                add_model(session, Model(**asked, **outcome["model"], device=self._device))
                job.model, job.progress = job.id, 1.0
                finish(job, "succeeded")
            elif job.status == "running" and self._stopping.is_set():
                job.status, job.progress, job.attempts = "queued", 0.0, job.attempts - 1
            elif job.status == "running":
                finish(job, "failed", outcome["error"])
        if job.status != "succeeded":
            self._store.model_path(job_id).unlink(missing_ok=True)
