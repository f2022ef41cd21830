"""One attempt at a job: claim it, watch the child do it, and publish the outcome if the job is still this worker's."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from imputo.errors import ImputoError
from imputo.jobs.child import Child
from imputo.jobs.messages import USE_LESS_MEMORY, Message
from imputo.logs import facts
from imputo.registry.errors import DiskFullError, UnavailableError, is_disk_full
from imputo.registry.jobs import finish, release
from imputo.registry.models import add_model
from imputo.registry.records import Dataset, Job, Model, after, now
from imputo.registry.store import Store
from imputo.settings import Settings

T = TypeVar("T")
LOOK_EVERY_SECONDS, WRITE_EVERY_SECONDS = 0.25, 1.0
# A child that has grown by less is kept for the next job, since its caches are warm.
KEEP_CHILD_BELOW_BYTES = 300 * 2**20
# How long a job waits for the store to come back, in multiples of IMPUTO_DEAD_AFTER_SECONDS.
PATIENCE = 10
_PROGRESS = select(Job.progress).where(
    Job.id == bindparam("job", ""), Job.worker == bindparam("worker", ""), Job.status == "running"
)

log = logging.getLogger(__name__)


class _AbandonedError(Exception):
    """The job was cancelled or given to another worker, or this one is stopping."""


class Attempt:
    def __init__(self, job_id: str, store: Store, child: Child, settings: Settings, stopping: threading.Event) -> None:
        self._id, self._store, self._child, self._settings, self._stopping = job_id, store, child, settings, stopping
        self._next_write = 0.0

    def run(self, ended: Callable[[], None]) -> None:
        with suppress(_AbandonedError):
            if job := self._through_outages(self._claim, forever=True):
                began = time.monotonic()
                log.info("Job started", extra=facts(job=job.id, kind=job.kind))
                status = self._conclude(job, ended)
                ended()
                seconds = round(time.monotonic() - began, 3)
                log.info("Job ended", extra=facts(job=job.id, kind=job.kind, status=status, seconds=seconds))

    def _conclude(self, job: Job, ended: Callable[[], None]) -> str:
        try:
            with ExitStack() as held:
                self._do(job, held)
                ended()
            return "succeeded"
        except _AbandonedError:
            with suppress(UnavailableError, DiskFullError), self._store.writing() as session:
                if own := self._own(session):
                    release(own)
            return "abandoned"
        except ImputoError as error:
            reason = str(error)
        except Exception as error:
            log.exception("A job hit a fault in the worker", extra=facts(job=job.id))
            fault = "The worker hit a fault. The server's log has the details."
            reason = str(DiskFullError()) if is_disk_full(error) else fault
        self._through_outages(lambda: self._fail(reason), forever=True)
        return "failed"

    def _through_outages(self, step: Callable[[], T], forever: bool = False) -> T:
        """A restart of the database or the storage must not cost a job."""
        deadline = time.monotonic() + PATIENCE * self._settings.dead_after_seconds
        while True:
            try:
                return step()
            except (UnavailableError, DiskFullError) as error:
                if not forever and (isinstance(error, DiskFullError) or time.monotonic() > deadline):
                    raise
                log.warning("A job is waiting for the store: %s", error, extra=facts(job=self._id))
            if self._stopping.wait(1):
                raise _AbandonedError

    def _own(self, session: Session) -> Job | None:
        job = session.get(Job, self._id)
        return job if job and job.status == "running" and job.worker == self._store.process else None

    def _claim(self) -> Job | None:
        with self._store.writing() as session:
            job = session.get(Job, self._id)
            if not job or job.status != "queued":
                return self._own(session)  # it is, if an earlier claim was committed and only its answer was lost
            job.status, job.worker, job.started_at = "running", self._store.process, now()
            self._store.show_life(session)
            return job

    def _fail(self, reason: str) -> None:
        with self._store.writing() as session:
            if job := self._own(session):
                finish(job, "failed", reason.replace("\0", "").encode(errors="backslashreplace").decode())

    def _fetch(self, held: ExitStack, kind: type[Dataset | Model], record_id: str) -> str:
        def fetch() -> Path:
            with self._store.reading() as session:
                if not self._own(session):  # a cancelled job no longer guards its dataset
                    raise _AbandonedError
                key = session.scalars(select(kind.file).where(kind.id == record_id)).one()
            return held.enter_context(self._store.files.local_copy(key))

        return str(self._through_outages(fetch))

    def _do(self, job: Job, held: ExitStack) -> None:
        output = held.enter_context(self._store.workspace()) / "output"
        order = {
            "kind": job.kind,
            "request": job.request,
            "dataset": self._fetch(held, Dataset, job.dataset),
            "model": job.needs_model and self._fetch(held, Model, job.needs_model),
            "model_id": job.needs_model,
            "output": str(output),
        }
        self._child.start(order)
        try:
            done = self._watch(min(job.timeout or float("inf"), self._settings.job_timeout_seconds))
        except BaseException:
            self._child.replace()
            raise
        held.callback(self._trim_child)
        folder, suffix = "models" if "model" in done else "results", f".{done['suffix']}"
        key = self._add_file(held, output, folder, suffix)
        changes = self._add_file(held, Path(done["changes"]), folder, ".parquet") if done.get("changes") else None
        self._through_outages(lambda: self._publish(key, changes, done))

    def _add_file(self, held: ExitStack, path: Path, folder: str, suffix: str) -> str:
        return self._through_outages(lambda: held.enter_context(self._store.files.adding(path, folder, suffix)))

    def _trim_child(self) -> None:
        """Gives back the memory that the job took. Under a limit, the next job must not be charged for any of it."""
        if self._child.grown_bytes > KEEP_CHILD_BELOW_BYTES or self._settings.job_memory_mb:
            self._child.replace()

    def _watch(self, timeout: float) -> Message:
        began = looked = time.monotonic()
        progress, most_mb = 0.0, self._settings.job_memory_mb
        while "done" not in (message := self._child.listen(LOOK_EVERY_SECONDS / 2)):
            if "error" in message:
                raise ImputoError(message["error"])
            if self._stopping.is_set():
                raise _AbandonedError
            if time.monotonic() - began > timeout:
                raise ImputoError(
                    f"The job passed its time limit of {timeout:g} seconds. Use a lower effort, or raise the job's "
                    "timeout or IMPUTO_JOB_TIMEOUT_SECONDS."
                )
            if most_mb and self._child.memory_bytes > most_mb * 2**20:
                raise ImputoError(
                    f"The job took more memory than the {most_mb:g} MB of IMPUTO_JOB_MEMORY_MB. {USE_LESS_MEMORY}"
                )
            progress = max(progress, round(message.get("progress", 0.0), 3))
            if time.monotonic() - looked > LOOK_EVERY_SECONDS:
                with suppress(UnavailableError, DiskFullError):
                    self._report(progress)
                looked = time.monotonic()
        return message["done"]

    def _report(self, progress: float) -> None:
        """Mostly only looks, since a write may have to queue."""
        if not (found := self._store.database.look_up(_PROGRESS, job=self._id, worker=self._store.process)):
            raise _AbandonedError
        if progress > found[0][0] and time.monotonic() > self._next_write:
            with self._store.writing() as session:
                if job := self._own(session):
                    job.progress = progress
            self._next_write = time.monotonic() + WRITE_EVERY_SECONDS

    def _publish(self, key: str, changes: str | None, done: Message) -> None:
        """The result appears and the job succeeds in one transaction."""
        with self._store.writing() as session:
            if not (job := self._own(session)):
                raise _AbandonedError
            file = self._store.files.keep(session, key)
            job.progress, job.warnings = 1.0, done["warnings"]
            if "model" in done:
                asked = {name: job.request[name] for name in ("name", "method", "options", "seed")}
                made = {"file": key, "size_bytes": file.size_bytes, "warnings": job.warnings, **done["model"]}
                add_model(
                    session, Model(id=job.id, dataset=job.dataset, expires_at=after(job.expires_in), **asked, **made)
                )
                job.model = job.id
            else:
                job.file, job.media_type, job.expires_at = key, done["media_type"], after(job.expires_in)
                job.changes_file = changes and self._store.files.keep(session, changes).key
                job.gaps, job.least_certain = done.get("gaps"), done.get("least_certain")
            finish(job, "succeeded")
