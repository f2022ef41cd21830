"""What every process does in the background: it shows that it lives, and clears up after the dead and the expired."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import delete, select

from imputo.errors import ImputoError
from imputo.logs import facts
from imputo.registry.datasets import delete_expired_datasets
from imputo.registry.jobs import delete_expired_results, delete_parts_of_ended_jobs
from imputo.registry.models import delete_expired_models
from imputo.registry.records import Process
from imputo.registry.scratch import remove_abandoned
from imputo.registry.store import Store

BEATS_BEFORE_DEAD = 10

log = logging.getLogger(__name__)


class Sweeper:
    def __init__(self, store: Store, dead_after: float) -> None:
        self._store, self._dead_after = store, dead_after
        self._first_seen: dict[tuple[str, int], float] = {}

    def _silent(self) -> set[str]:
        with self._store.reading() as session:
            beats = [(process.id, process.beats) for process in session.scalars(select(Process))]
        moment = time.monotonic()
        first_seen = self._first_seen = {beat: self._first_seen.get(beat, moment) for beat in beats}
        silent = {process for (process, _), since in first_seen.items() if moment - since > self._dead_after}
        # Silence proves nothing while this process cannot be heard itself.
        own = [since for (process, _), since in first_seen.items() if process == self._store.process]
        if not own or moment - own[0] > self._dead_after / 2:
            self._first_seen = {}
            return set()
        return silent

    def sweep(self) -> None:
        store = self._store
        # A lock tells at once of a death on this machine. One elsewhere, or a stall, shows only as silence.
        if dead := remove_abandoned(store.scratch.parent) | self._silent():
            with store.writing() as session:
                session.execute(delete(Process).where(Process.id.in_(dead)))
            log.warning("Processes have died", extra=facts(processes=sorted(dead)))
        delete_parts_of_ended_jobs(store)
        delete_expired_datasets(store)
        delete_expired_models(store)
        delete_expired_results(store)
        store.files.tidy()


def _attempt(chore: Callable[[], None]) -> None:
    try:
        chore()
    except ImputoError as error:
        log.warning("Upkeep has to wait: %s", error)
    except Exception:
        log.exception("Upkeep failed")


@contextmanager
def keeping_up(store: Store, dead_after: float, after_sweep: Callable[[], None] = lambda: None) -> Iterator[None]:
    sweeper, done = Sweeper(store, dead_after), threading.Event()

    def sweep() -> None:
        sweeper.sweep()
        after_sweep()

    def repeat(chore: Callable[[], None]) -> None:
        while not done.wait(dead_after / BEATS_BEFORE_DEAD):
            _attempt(chore)

    _attempt(store.beat)
    _attempt(sweep)
    # Apart, so that slow storage cannot hold up the heartbeat.
    threads = [threading.Thread(target=repeat, args=(chore,), daemon=True) for chore in (store.beat, sweep)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join(5)
