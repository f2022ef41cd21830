"""Puts the API together."""

import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.routing import Route

from imputo.api.admission import Admission
from imputo.api.common import Service
from imputo.api.middleware.access import DOCS_FILES
from imputo.api.middleware.direct import Direct
from imputo.api.middleware.faults import answer_faults_with_problems
from imputo.api.middleware.guard import Guard
from imputo.api.middleware.observer import Observer
from imputo.api.middleware.paths import Paths
from imputo.api.middleware.problems import DOCUMENTED, answer_errors_with_problems
from imputo.api.routes import about, datasets, impute, jobs, metrics, models, pages, pool
from imputo.api.waiting import JobWatcher
from imputo.api.workbench.site import add_pages
from imputo.jobs.queue import JobQueue
from imputo.numerics.devices import device_for_filling
from imputo.registry.cache import ModelCache
from imputo.registry.keys import accepted_keys
from imputo.registry.store import Store
from imputo.registry.upkeep import keeping_up
from imputo.settings import Settings

DESCRIPTION = """Fills missing data and says how sure it is.

To try it, execute the examples of **POST /datasets**, **POST /jobs** and **POST /impute**, in that order."""


def _release_waiters_on_signal(watcher: JobWatcher) -> None:
    """uvicorn waits for open requests before it tells the app of a shutdown."""

    def release(previous: Any, *arguments: Any) -> None:
        watcher.closing = True
        previous(*arguments)

    if threading.current_thread() is threading.main_thread():
        for kind in (signal.SIGINT, signal.SIGTERM):
            signal.signal(kind, partial(release, signal.getsignal(kind)))


def create_app(settings: Settings) -> FastAPI:
    device, store = device_for_filling(settings.device), Store(settings, "api")
    keys = accepted_keys(settings)
    cache = ModelCache(store, device, int(settings.cache_mb * 2**20))
    admission = Admission(int(settings.work_memory_mb * 2**20))
    service = Service(store, device, cache, JobQueue(store, settings.max_queued_jobs), JobWatcher(store), admission)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        _release_waiters_on_signal(service.watcher)
        with store, keeping_up(store, settings.dead_after_seconds):
            yield
            service.queue.close()

    app = FastAPIOffline(
        title="Imputo",
        description=DESCRIPTION,
        version=about.VERSION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own telemetry would record exceptions' messages, which can quote a cell.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        static_url=DOCS_FILES,
        responses=DOCUMENTED,
    )
    app.state.service = service
    for resource in (impute, datasets, jobs, pool, models, pages, about, metrics):
        app.include_router(resource.router)
    add_pages(app, keys)
    app.add_middleware(Direct, Route("/impute", impute.impute))
    app.add_middleware(Guard, keys, int(settings.max_body_mb * 2**20), settings.max_requests)
    app.add_middleware(Observer)
    app.add_middleware(Paths, settings.root_path)
    answer_errors_with_problems(app)
    answer_faults_with_problems(app)
    return app
