"""/metrics, in Prometheus's format. Requests are counted by this server; the rest is read from the registry."""

import os
from collections.abc import Iterator
from functools import cache

from fastapi import APIRouter, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from imputo.api.common import NO_QUERY, Served
from imputo.errors import ImputoError
from imputo.registry.jobs import WORKER_COUNT
from imputo.registry.records import STATUSES, Dataset, File, Job, Model, now
from imputo.registry.store import Store

router = APIRouter(tags=["service"])

disable_created_metrics()
_REQUESTS = Histogram(
    "imputo_request_seconds",
    "The time to answer a request.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 120),
    registry=None,
)
_series = cache(_REQUESTS.labels)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    _series(method, route, status).observe(seconds)


class _StoreMetrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            found = list(self._read())
        except ImputoError:
            found = []
        yield GaugeMetricFamily("imputo_database_up", "Whether the registry answers.", bool(found))
        yield from found

    def _read(self) -> Iterator[Metric]:
        with self._store.reading() as session:
            counts = dict(session.execute(select(Job.status, func.count()).group_by(Job.status)).all())
            jobs = GaugeMetricFamily("imputo_jobs", "Jobs on record.", labels=["status"])
            for status in STATUSES:
                jobs.add_metric([status], counts.get(status, 0))
            yield jobs
            oldest = session.scalar(select(func.min(Job.created_at)).where(Job.status == "queued"))
            waited = (now() - oldest).total_seconds() if oldest else 0
            yield GaugeMetricFamily("imputo_queue_wait_seconds", "The age of the oldest queued job.", waited)
            for name, meaning, query in (
                ("workers", "Living workers.", WORKER_COUNT),
                ("datasets", "Registered datasets.", select(func.count(Dataset.id))),
                ("models", "Models.", select(func.count(Model.id))),
                ("stored_bytes", "The size of all datasets, models and results.", select(func.sum(File.size_bytes))),
            ):
                yield GaugeMetricFamily(f"imputo_{name}", meaning, float(session.scalar(query) or 0))


@router.get(
    "/metrics", dependencies=NO_QUERY, response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
def metrics(service: Served) -> Response:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)
    else:
        registry.register(_REQUESTS)
    registry.register(_StoreMetrics(service.store))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
