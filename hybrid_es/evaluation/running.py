"""Puts a collection's queries through an index's own search."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hybrid_es.core.documents import to_json
from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import Filter
from hybrid_es.core.results import SearchResult
from hybrid_es.evaluation.collection import Collection, Query, Ranking, Run
from hybrid_es.index.handle import HybridIndex, Progress
from hybrid_es.index.request import Request

_BATCH = 64
_OURS = {"size", "offset", "strict", "fields", "filter", "routing", "exclude"}


@dataclass(frozen=True)
class Latency:
    """Milliseconds for a page of ten hits, one query at a time."""

    median: float
    p95: float


@contextmanager
def _blaming(id: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Query {id!r:.80}: {error}") from None


def _ranking(result: SearchResult) -> Ranking:
    ranking: dict[str, float] = {}
    for hit in result.hits:  # routing or an alias may give one id twice
        ranking.setdefault(hit.id, hit.score)
    return ranking


class Runner:
    """Every search is strict: a degraded one raises `DegradedError`, and is never scored."""

    def __init__(self, index: HybridIndex, collection: Collection, progress: Progress | None = None) -> None:
        self.index, self.collection, self._progress = index, collection, progress
        self._where = cache(index.where)
        self._own = {}
        for id, query in collection.queries.items():
            with _blaming(id):
                self._own[id] = self._options_of(query)

    def _options_of(self, query: Query) -> dict[str, Any]:
        clauses: list[Filter | None] = [self._where(c) if isinstance(c, str) else c for c in query.conditions]
        own = {"filter": clauses, "routing": query.routing, "params": query.params, "exclude": query.exclude}
        return {name: value for name, value in own.items() if value}

    def check(self, options: Mapping[str, Any]) -> Request:
        if taken := options.keys() & _OURS:
            raise InputError(f"A system cannot set {min(taken)!r}: the evaluation, or each query, sets it.")
        return Request.of(options, self.index.settings, self.index.recipe, None)

    def results(self, options: Mapping[str, Any], size: int) -> Iterator[tuple[str, SearchResult]]:
        """Each query's first `size` hits, whose first ten are those that `search(query, **options)` gives."""
        request = self.check(options)
        # Left to itself the depth would grow with the size, and a fusion's order changes with the depth.
        depth = request.depth if request.recipe else options.get("depth")
        asked = {**options, "size": size, "depth": depth, "strict": True, "fields": []}
        alike: dict[bytes, list[str]] = {}
        for id, own in self._own.items():
            alike.setdefault(to_json(own), []).append(id)
        for ids in alike.values():
            for start in range(0, len(ids), _BATCH):
                some = ids[start : start + _BATCH]
                texts = [self.collection.queries[id].text for id in some]
                with _blaming(some[0]):
                    results = self.index.search_many(texts, **asked | self._own[some[0]])
                yield from zip(some, results, strict=True)
                if self._progress:
                    self._progress(len(some))

    def run(self, options: Mapping[str, Any], size: int) -> Run:
        return {id: _ranking(result) for id, result in self.results(options, size)}

    def run_and_raised(self, size: int) -> tuple[Run, dict[str, list[str]]]:
        """The default search's run, and the documents that it put first for holding a query's identifier."""
        run, raised = {}, {}
        for id, result in self.results({}, size):
            run[id], raised[id] = _ranking(result), [hit.id for hit in result.hits if hit.raised]
        return run, raised

    def latency(self, options: Mapping[str, Any], count: int) -> Latency:
        taken = []
        for id, query in self.collection.sample(count).queries.items():
            asked: dict[str, Any] = {**options, **self._own[id], "strict": True}
            started = time.perf_counter()
            self.index.search(query.text, **asked)
            taken.append(1000 * (time.perf_counter() - started))
        return Latency(*np.percentile(taken, [50, 95]).tolist())
