"""Holds answers until jobs end. Any number of clients share one poll of the registry, and none takes a thread."""

import asyncio
import re
from contextlib import suppress

from sqlalchemy import or_, select

from imputo.errors import ImputoError
from imputo.registry.records import UNFINISHED, Job
from imputo.registry.store import Store

POLL_SECONDS = 0.05
LONGEST_WAIT_SECONDS = 3600
_UNFINISHED = select(Job.id).where(or_(*(Job.status == status for status in UNFINISHED)))


def preferred_wait(prefer: str | None) -> int:
    """From the Prefer header of RFC 7240."""
    found = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]{1,20})', prefer or "", re.IGNORECASE)
    return min(int(found[1]), LONGEST_WAIT_SECONDS) if found else 0


class JobWatcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: dict[asyncio.Event, str] = {}
        self._poller: asyncio.Task[None] | None = None
        self._news = asyncio.Event()
        self.closing = False  # lets everyone go at shutdown

    def look_now(self) -> None:
        """From any thread."""
        if self._poller:
            with suppress(RuntimeError):  # the loop has closed
                self._poller.get_loop().call_soon_threadsafe(self._news.set)

    async def _poll(self) -> None:
        while self._waiting:
            self._news.clear()
            # Taken before the query, which may be too early to see a job that is submitted meanwhile.
            waiting = list(self._waiting.items())
            try:
                unfinished = {
                    job_id for (job_id,) in await asyncio.to_thread(self._store.database.look_up, _UNFINISHED)
                }
            except ImputoError:  # jobs outlast a restart of the database, and so does the wait
                unfinished = {job_id for _, job_id in waiting}
            for ended, job_id in waiting:
                if self.closing or job_id not in unfinished:
                    ended.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), POLL_SECONDS)

    async def wait(self, job_id: str, seconds: int) -> None:
        if not seconds:
            return
        ended = asyncio.Event()
        self._waiting[ended] = job_id
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), seconds)
        finally:
            del self._waiting[ended]
