"""Runs queued tasks, one at a time, and has DBOS hand out those of workers that have died."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from dbos import DBOS, DBOSPortableJSONSerializer
from sqlalchemy import select

from imputo.errors import ImputoError
from imputo.jobs.attempt import AbandonedError, Attempt, Workplace
from imputo.jobs.child import Child
from imputo.jobs.inputs import Shelf
from imputo.jobs.messages import Message
from imputo.jobs.queue import APPLICATION, APPLICATION_VERSION, QUEUE, JobQueue
from imputo.jobs.workflows import register_workflows
from imputo.logs import facts
from imputo.registry.records import UNFINISHED, Job, Process
from imputo.registry.store import Store
from imputo.registry.upkeep import keeping_up
from imputo.settings import Settings

# Only an idle worker waits this long, and only for what another process has queued.
POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, child: Child) -> None:
        self._settings, self._child = settings, child
        self._stopping, self._busy = threading.Event(), threading.Lock()
        # An API in the same process sets this, and so need not wait for its next poll.
        self.job_ended: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        self._child.wait_until_ready()  # first, since a worker that is on record must beat and take jobs
        with ExitStack() as running:
            store = self._store = running.enter_context(Store(self._settings, "worker"))
            queue = self._queue = JobQueue(store, self._settings.max_queued_jobs)
            running.callback(queue.close)
            shelf = self._shelf = Shelf()
            running.callback(shelf.clear_unless, ())
            self._place = Workplace(
                store, queue, self._child, self._settings, self._stopping, shelf, lambda: self.job_ended()
            )
            running.callback(self._hand_back)
            running.callback(DBOS.destroy, destroy_registry=True)
            self._launch()
            running.enter_context(keeping_up(store, self._settings.dead_after_seconds, self._look_after_queue))
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        with self._busy:  # The attempt under way sees the signal, and ends its child.
            pass
        self._running.close()

    def _hand_back(self) -> None:
        with suppress(ImputoError):  # The other workers then take this one for dead.
            self._queue.hand_back()

    def _launch(self) -> None:
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._store.database.url,
                "dbos_system_schema": self._store.database.queue_schema,
                "application_version": APPLICATION_VERSION,
                "executor_id": self._store.process,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "use_listen_notify": False,
                "sys_db_pool_size": 4,
                "log_level": "WARNING",
            }
        )
        register_workflows(self)
        self._queue.client.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=POLL_SECONDS)
        DBOS.launch()

    def wake(self) -> None:
        if not self._stopping.is_set():
            DBOS.wake_queue(QUEUE)

    def perform(self, task: Message, workflow_id: str) -> Message | None:
        with self._busy:
            return None if self._stopping.is_set() else Attempt(task, workflow_id, self._place).run()

    def fail(self, job_id: str, reason: str) -> bool:
        with suppress(AbandonedError):
            self._place.fail(job_id, reason)
            return True
        return False

    def _look_after_queue(self) -> None:
        runs = self._queue.under_way()
        with self._store.reading() as session:
            alive = set(session.scalars(select(Process.id)))
            self._shelf.clear_unless(session.scalars(select(Job.id).where(Job.status.in_(UNFINISHED))).all())
        if lost := [run for run in runs if run.executor_id not in alive]:
            log.warning("Tasks have lost their worker", extra=facts(tasks=[run.workflow_id for run in lost]))
            self._queue.show_as_queued(lost)
            DBOS.recover_workflows(sorted({run.executor_id or "" for run in lost}))
        self._queue.tidy()
