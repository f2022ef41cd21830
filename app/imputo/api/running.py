"""Runs the API under uvicorn, in one process or several, with a worker beside it.

The app is imported late: the job's child loads torch meanwhile, and a process that only supervises never does.
"""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from imputo.api.protocol import Protocol
from imputo.errors import SetupError
from imputo.jobs.child import Child
from imputo.logs import start_logging
from imputo.numerics import twins
from imputo.settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

GRACE_SECONDS = 5

log = logging.getLogger(__name__)


def _bind(settings: Settings) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise SetupError(f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}.") from None
    return listener


def _config(app: Any, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=Protocol,
        ws="none",
        # Longer than clients and proxies keep a connection, or a request could meet one that is just closing.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=GRACE_SECONDS,
        **more,
    )


def _load_app(settings: Settings) -> "FastAPI":
    from imputo.api.server import create_app

    app = create_app(settings)
    tempfile.tempdir = str(app.state.service.store.scratch)  # what libraries spool is then cleared after a crash
    gc.freeze()  # a full collection over torch's objects would stall requests for a tenth of a second
    return app


def _supervised_app(settings: Settings) -> "FastAPI":
    def end_with_supervisor() -> None:
        if supervisor := multiprocessing.parent_process():
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

    start_logging(settings.log_level)
    threading.Thread(target=end_with_supervisor, daemon=True).start()
    try:
        return _load_app(settings)
    except SetupError as error:
        log.error("%s", error)
        sys.exit(STARTUP_FAILURE)


def _supervise(settings: Settings, listener: socket.socket) -> None:
    from imputo.registry.scratch import own_folder

    with own_folder(settings.store.resolve() / "scratch") as counts:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(counts)
        app = partial(_supervised_app, settings)
        config = _config(app, factory=True, workers=settings.processes, timeout_worker_healthcheck=120)
        supervisor = Multiprocess(config, [listener])
        supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise SetupError("An API process could not start. The log has the reason.")


def run_server(settings: Settings, with_worker: bool) -> None:
    with ExitStack() as running:
        listener = running.enter_context(_bind(settings))
        child = running.enter_context(Child(settings.device)) if with_worker else None
        app = _load_app(settings) if settings.processes == 1 else None

        from imputo.jobs.worker import Worker
        from imputo.registry.keys import needs_generated_key
        from imputo.registry.store import Store

        if child:
            worker = running.enter_context(Worker(settings, child))
            if app:
                worker.job_ended = app.state.service.watcher.look_now
                app.state.service.queue.wake_worker = worker.wake
        key_hint = " It requires an API key, which `imputo key` shows." if needs_generated_key(settings) else ""
        host, port = listener.getsockname()[:2]
        log.info("Imputo is starting on http://%s:%d.%s", f"[{host}]" if ":" in host else host, port, key_hint)
        if not twins.IS_COMPILED:
            log.warning(
                "Training and filling are slow, since Imputo was installed without a C compiler and Python's headers."
            )
        if app:
            uvicorn.Server(_config(app)).run([listener])
        else:
            with Store(settings):  # a fault in the store is then reported once
                pass
            _supervise(settings, listener)
