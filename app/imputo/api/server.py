"""Puts the service together, and runs it under uvicorn."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from types import FrameType

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from imputo.api import about, datasets, impute, jobs, models, pool
from imputo.api.common import Service
from imputo.api.guard import DOCS_FILES, Guard, is_loopback
from imputo.api.problems import DOCUMENTED, answer_errors_with_problems
from imputo.api.waiting import JobWatcher
from imputo.jobs.queue import JobQueue
from imputo.jobs.worker import Worker
from imputo.numerics.devices import select_device
from imputo.registry.cache import ModelCache
from imputo.registry.store import Store
from imputo.settings import Settings

GRACE_SECONDS = 5
DESCRIPTION = """Fills missing data and says how sure it is.

To try it, execute the examples of **POST /datasets**, **POST /jobs** and **POST /impute**, in that order."""


def create_app(settings: Settings, with_worker: bool) -> FastAPI:
    device, store = select_device(settings.device), Store(settings.store)
    keys = settings.keys or ([] if is_loopback(settings.host) else [store.api_key()])
    cache = ModelCache(store, device, int(settings.cache_mb * 2**20))
    service = Service(store, device, cache, JobQueue(store), JobWatcher(store))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        running = ExitStack()
        running.callback(store.engine.dispose)
        running.callback(service.queue.close)
        if with_worker:
            running.enter_context(Worker(store, str(device)))
        yield
        await asyncio.to_thread(running.close)

    app = FastAPIOffline(
        title="Imputo",
        description=DESCRIPTION,
        version=about.VERSION,
        lifespan=lifespan,
        redoc_url=None,
        static_url=DOCS_FILES,
        responses=DOCUMENTED,
        # This only gives /docs its Authorize button. The guard does the checking.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if keys else [],
        swagger_ui_parameters={"tryItOutEnabled": True, "defaultModelsExpandDepth": 0, "validatorUrl": None},
    )
    app.state.service = service
    for resource in (datasets, jobs, impute, pool, models, about):
        app.include_router(resource.router)
    app.add_route("/", lambda _: RedirectResponse("/docs"), include_in_schema=False)
    app.add_middleware(Guard, keys=keys, most_bytes=int(settings.max_body_mb * 2**20))
    answer_errors_with_problems(app)
    return app


def run_server(settings: Settings, with_worker: bool) -> None:
    app = create_app(settings, with_worker)

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            app.state.service.watcher.closing = True
            super().handle_exit(sig, frame)

    if not settings.keys and not is_loopback(settings.host):
        print(f"Listening on {settings.host} requires an API key. `imputo key` shows it.", flush=True)
    Server(uvicorn.Config(app, settings.host, settings.port, timeout_graceful_shutdown=GRACE_SECONDS)).run()
