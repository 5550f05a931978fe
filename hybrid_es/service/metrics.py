"""Prometheus metrics. No label holds anything that a client chose."""

from __future__ import annotations

import os
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from hybrid_es import HybridIndex, SearchResult

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self._registry = ours = CollectorRegistry()
        self._requests = Counter("hybrid_es_requests", "Requests answered.", ["route", "status"], registry=ours)
        self._seconds = Histogram(
            "hybrid_es_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=ours
        )
        self._stages = Histogram(
            "hybrid_es_stage_seconds",
            "Time in a stage of a search.",
            ["index", "stage"],
            buckets=_BUCKETS,
            registry=ours,
        )
        self._degraded = Counter(
            "hybrid_es_degraded", "Searches in which a stage failed or was behind.", ["index", "stage"], registry=ours
        )
        self._behind = Gauge(
            "hybrid_es_behind",
            "1 if the local vectors may not be current.",
            ["index"],
            registry=ours,
            multiprocess_mode="mostrecent",
        )
        self.in_progress = Gauge(
            "hybrid_es_requests_in_progress", "Requests that hold a slot.", registry=ours, multiprocess_mode="livesum"
        )

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def searched(self, index: str, result: SearchResult) -> None:
        for stage, milliseconds in result.timings.items():
            self._stages.labels(index, stage).observe(milliseconds / 1000)
        for stage in result.degraded:
            self._degraded.labels(index, stage).inc()

    def render(self, indexes: Mapping[str, HybridIndex]) -> bytes:
        """The sum over all workers, whichever of them is asked."""
        for name, index in indexes.items():
            self._behind.labels(name).set(index.behind is not None)
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self._registry)
        MultiProcessCollector(together := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(together)
