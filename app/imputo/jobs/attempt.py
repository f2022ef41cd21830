"""One attempt at a task, which is a job's beginning, one of its parts or their join.

It fetches the files, watches the child do the work, and stores the outcome if the job is still unfinished.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from imputo.errors import ImputoError
from imputo.jobs.child import Child
from imputo.jobs.inputs import Inputs, Shelf
from imputo.jobs.messages import USE_LESS_MEMORY, Message
from imputo.jobs.queue import JobQueue
from imputo.logs import facts
from imputo.registry.errors import ClearedError, DiskFullError, UnavailableError, is_disk_full
from imputo.registry.jobs import WORKER_COUNT, finish
from imputo.registry.models import add_model
from imputo.registry.records import UNFINISHED, Dataset, Job, Model, after, now
from imputo.registry.store import Store
from imputo.settings import Settings

T = TypeVar("T")
LOOK_EVERY_SECONDS, WRITE_EVERY_SECONDS = 0.25, 1.0
# With many workers on one job, smaller steps of progress would only crowd the registry's writers.
SMALLEST_PROGRESS = 0.001
# A child that has grown by less is kept for the next task, since its caches are warm.
KEEP_CHILD_BELOW_BYTES = 300 * 2**20
# How long a task waits for the store to come back, in multiples of IMPUTO_DEAD_AFTER_SECONDS.
PATIENCE = 10
MOST_CRASHES = 5
TRANSFERS_AT_ONCE = 4
_STATE = select(Job.status, Job.progress, Job.finished_share).where(Job.id == bindparam("job", ""))

log = logging.getLogger(__name__)


class AbandonedError(Exception):
    """The job has ended, the task was given to another worker, or this one is stopping."""


@dataclass
class Workplace:
    """What a worker lends to each attempt."""

    store: Store
    queue: JobQueue
    child: Child
    settings: Settings
    stopping: threading.Event
    shelf: Shelf
    job_ended: Callable[[], None]

    def through_outages(self, job_id: str, step: Callable[[], T], forever: bool = False) -> T:
        """A restart of the database or the storage must not cost a job."""
        deadline = time.monotonic() + PATIENCE * self.settings.dead_after_seconds
        while True:
            try:
                return step()
            except ClearedError:
                raise
            except (UnavailableError, DiskFullError) as error:
                if not forever and (isinstance(error, DiskFullError) or time.monotonic() > deadline):
                    raise
                log.warning("A job is waiting for the store: %s", error, extra=facts(job=job_id))
            if self.stopping.wait(1):
                raise AbandonedError

    def fail(self, job_id: str, reason: str) -> None:
        def write() -> Job | None:
            with self.store.writing() as session:
                if (job := session.get(Job, job_id)) and job.status in UNFINISHED:
                    finish(job, "failed", reason)
                    return job
            return None

        if job := self.through_outages(job_id, write, forever=True):
            self.announce_end(job)

    def announce_end(self, job: Job) -> None:
        self.job_ended()
        seconds = round((now() - (job.started_at or now())).total_seconds(), 3)
        log.info("Job ended", extra=facts(job=job.id, kind=job.kind, status=job.status, seconds=seconds))


class Attempt:
    def __init__(self, task: Message, workflow_id: str, place: Workplace) -> None:
        self._task, self._workflow_id, self._place = task, workflow_id, place
        self._id, self._stage, self._store, self._child = task["job"], task["stage"], place.store, place.child
        self._facts = {"job": self._id, "stage": self._stage} | ({"part": task["part"]} if "part" in task else {})
        self._next_write = self._seconds = 0.0
        self._goes_on = False  # whether the job has further tasks, which need the same inputs

    def run(self) -> Message | None:
        """Gives a large job's plan, or a part's files or error. None if the worker is stopping."""
        try:
            while True:
                # A worker that stalled was taken for dead. Where no other took its task, it starts that anew.
                with suppress(ClearedError):
                    return self._conclude(self._through_outages(self._start, forever=True))
        except AbandonedError:
            return None if self._place.stopping.is_set() else {}

    def _conclude(self, job: Job) -> Message:
        try:
            if self._through_outages(self._turn) > MOST_CRASHES:
                raise ImputoError(f"The service died {MOST_CRASHES} times during this job. Check its memory.")
            with self._inputs() as inputs, ExitStack() as held:
                return self._do(job, inputs, held)
        except (AbandonedError, ClearedError):
            log.info("Task abandoned", extra=facts(**self._facts))
            raise
        except ImputoError as error:
            reason = str(error).replace("\0", "").encode(errors="backslashreplace").decode()
        except Exception as error:
            log.exception("A job hit a fault in the worker", extra=facts(**self._facts))
            fault = "The worker hit a fault. The server's log has the details."
            reason = str(DiskFullError()) if is_disk_full(error) else fault
        if self._stage == "part":
            return {"error": reason}
        self._through_outages(self._turn, forever=True)
        self._place.fail(self._id, reason)
        return {}

    def _through_outages(self, step: Callable[[], T], forever: bool = False) -> T:
        return self._place.through_outages(self._id, step, forever)

    def _turn(self) -> int:
        """Counts this worker, and those that died during the task."""
        if not (turn := self._place.queue.turn_of(self._workflow_id)):
            raise AbandonedError
        return turn

    def _unfinished(self, session: Session) -> Job:
        if (job := session.get(Job, self._id)) and job.status in UNFINISHED:
            return job
        raise AbandonedError

    def _start(self) -> Job:
        if self._stage != "begin":
            with self._store.reading() as session:
                return self._unfinished(session)
        self._turn()
        with self._store.writing() as session:
            job = self._unfinished(session)
            job.status, job.started_at = "running", now()
            job.progress = job.finished_share = job.worked_seconds = 0.0
            self._store.show_life(session)
        log.info("Job started", extra=facts(job=job.id, kind=job.kind))
        return job

    @contextmanager
    def _inputs(self) -> Iterator[Inputs]:
        inputs = self._place.shelf.take(self._id)
        try:
            yield inputs
        finally:
            if self._goes_on:
                self._place.shelf.put(inputs)
            else:
                inputs.held.close()

    def _fetch(self, inputs: Inputs, kind: type[Dataset | Model], record_id: str) -> str:
        def fetch() -> Path:
            with self._store.reading() as session:
                self._unfinished(session)  # A cancelled job no longer guards its dataset.
                key = session.scalars(select(kind.file).where(kind.id == record_id)).one()
            return inputs.held.enter_context(self._store.files.local_copy(key))

        if record_id not in inputs.paths:
            inputs.paths[record_id] = self._through_outages(fetch)
        return str(inputs.paths[record_id])

    def _fetch_parts(self, held: ExitStack) -> list[str]:
        def fetch(key: str) -> str:
            return str(self._through_outages(lambda: held.enter_context(self._store.files.local_copy(key))))

        with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
            return list(pool.map(fetch, self._task["files"]))

    def _do(self, job: Job, inputs: Inputs, held: ExitStack) -> Message:
        output = held.enter_context(self._store.workspace()) / "output"
        order = {
            "kind": job.kind,
            "stage": self._stage,
            "request": job.request,
            "dataset": self._fetch(inputs, Dataset, job.dataset),
            "model": job.needs_model and self._fetch(inputs, Model, job.needs_model),
            "model_id": job.needs_model,
            "work": self._task.get("work"),
            "files": self._fetch_parts(held),
            "workers": max(1, self._through_outages(lambda: self._store.database.look_up(WORKER_COUNT)[0][0])),
            "output": str(output),
        }
        self._child.start(order)
        try:
            done = self._watch(job)
        except BaseException:
            self._child.replace()
            raise
        held.callback(self._trim_child)
        if "parts" in done:
            return self._store_plan(held, done)
        if self._stage == "part":
            key = self._add_file(held, output, "parts", ".part")
            self._through_outages(lambda: self._keep_parts([key], self._task["share"]))
            log.info("Part done", extra=facts(**self._facts, seconds=round(self._seconds, 3)))
            return {"files": [key]}
        folder, suffix = "models" if "model" in done else "results", f".{done['suffix']}"
        key = self._add_file(held, output, folder, suffix)
        changes = self._add_file(held, Path(done["changes"]), folder, ".parquet") if done.get("changes") else None
        self._place.announce_end(self._through_outages(lambda: self._publish(key, changes, done)))
        return {}

    def _add_file(self, held: ExitStack, path: Path, folder: str, suffix: str) -> str:
        return self._through_outages(lambda: held.enter_context(self._store.files.adding(path, folder, suffix)))

    def _store_plan(self, held: ExitStack, plan: Message) -> Message:
        """Gives the plan with keys in the place of paths."""
        paths = dict.fromkeys(path for user in (plan, *plan["parts"]) for path in user["files"])
        keys = {path: self._add_file(held, Path(path), "parts", ".part") for path in paths}
        self._through_outages(lambda: self._keep_parts(list(keys.values()), 0.0))
        for user in (plan, *plan["parts"]):
            user["files"] = [keys[path] for path in user["files"]]
        log.info("Job cut into parts", extra=facts(job=self._id, parts=len(plan["parts"])))
        return plan

    def _trim_child(self) -> None:
        """Gives back the memory that the task took. Under a limit, the next must not be charged for any of it."""
        if self._child.grown_bytes > KEEP_CHILD_BELOW_BYTES or self._place.settings.job_memory_mb:
            self._child.replace()

    def _watch(self, job: Job) -> Message:
        settings, began, progress = self._place.settings, time.monotonic(), 0.0
        timeout, looked = min(job.timeout or float("inf"), settings.job_timeout_seconds), began
        while "done" not in (message := self._child.listen(LOOK_EVERY_SECONDS / 2)):
            if "error" in message:
                raise ImputoError(message["error"])
            if self._place.stopping.is_set():
                raise AbandonedError
            if job.worked_seconds + time.monotonic() - began > timeout:
                raise ImputoError(
                    f"The job passed its time limit of {timeout:g} seconds. Use a lower effort, or raise the job's "
                    "timeout or IMPUTO_JOB_TIMEOUT_SECONDS."
                )
            if (most_mb := settings.job_memory_mb) and self._child.memory_bytes > most_mb * 2**20:
                raise ImputoError(
                    f"The job took more memory than the {most_mb:g} MB of IMPUTO_JOB_MEMORY_MB. {USE_LESS_MEMORY}"
                )
            progress = max(progress, message.get("progress", 0.0))
            if time.monotonic() - looked > LOOK_EVERY_SECONDS:
                with suppress(UnavailableError, DiskFullError):
                    self._report(progress * self._task["share"])
                looked = time.monotonic()
        self._seconds = time.monotonic() - began
        return message["done"]

    def _report(self, share: float) -> None:
        """Mostly only looks, since a write may have to queue."""
        found = self._store.database.look_up(_STATE, job=self._id)
        if not found or found[0][0] not in UNFINISHED:
            raise AbandonedError
        if time.monotonic() < self._next_write:
            return
        self._turn()
        status, progress, finished_share = found[0]
        if status != "running" or finished_share + share >= progress + SMALLEST_PROGRESS:
            with self._store.writing() as session:
                _advance(self._unfinished(session), share)
            self._next_write = time.monotonic() + WRITE_EVERY_SECONDS

    def _keep_parts(self, keys: list[str], share: float) -> None:
        """They are the job's from now on, and are deleted once it has ended."""
        with self._store.writing() as session:
            job = self._unfinished(session)
            for key in keys:
                self._store.files.keep(session, key).job = job.id
            job.finished_share += share
            job.worked_seconds += self._seconds
            _advance(job, 0.0)
        self._goes_on = True

    def _publish(self, key: str, changes: str | None, done: Message) -> Job:
        """The result appears and the job succeeds in one transaction, so of two attempts only one can publish."""
        with self._store.writing() as session:
            job = self._unfinished(session)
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
        return job


def _advance(job: Job, share: float) -> None:
    """Of the tasks under way, the furthest counts. So no work is counted twice when a task is started again."""
    job.status, job.started_at = "running", job.started_at or now()
    job.progress = max(job.progress, min(0.99, round(job.finished_share + share, 3)))
