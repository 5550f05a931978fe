"""One search's access to the legs and the documents, under its filter and its deadline."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from hybrid_es.core.analysis import analyzer
from hybrid_es.core.documents import Document, id_of
from hybrid_es.core.encoding import Ints, Sparse, term_ids
from hybrid_es.core.errors import (
    AccessError,
    DamagedCacheError,
    DegradedError,
    EngineError,
    HybridError,
    IndexNotFoundError,
    InputError,
    MovedError,
)
from hybrid_es.core.process import pool
from hybrid_es.engines.base import Bm25Query, Partition, Run
from hybrid_es.index.generation import Generation
from hybrid_es.index.request import DEFAULT_TIMEOUT, Request
from hybrid_es.ranking.variants import Variant
from hybrid_es.vectors.filtered import Filtered

log = logging.getLogger(__name__)
T = TypeVar("T")

_THREADS = 128
_SUBJECT_TERMS = 64
_LEAST_FETCH_TIME = 0.5
# No other leg can make up for these.
_FATAL = (InputError, AccessError, IndexNotFoundError, MovedError, DamagedCacheError)


class Retrieval:
    """`queries` holds each encoded leg's query, once it has run. `inline` does all work on the calling thread."""

    def __init__(self, generation: Generation, query: str, request: Request, *, inline: bool) -> None:
        self.generation, self.query, self.request = generation, query, request
        self.engine, self.settings = generation.engine, generation.settings
        self._timeout = DEFAULT_TIMEOUT if request.timeout is None else request.timeout
        self._inline = inline and request.timeout is None
        self.deadline = time.monotonic() + self._timeout
        self.view = generation.segments.view()
        self._filtered = request.filter and Filtered(
            self.engine, self.view, request.filter, self.deadline, generation.filters
        )
        self.queries: dict[str, Any] = {}
        self.variants: list[Variant] = []  # of the query's words, once feedback has found them
        self.degraded: dict[str, str] = {}
        self.timings: dict[str, float] = {}
        self._errors: list[Exception] = []
        self._documents: dict[str, Document | None] = {}
        self._expected: list[Future[None]] = []
        self._matches: dict[str, list[tuple[str, int, int]]] = {}

    @cached_property
    def terms(self) -> dict[str, None]:
        """The query's distinct terms, in order."""
        return dict.fromkeys(analyzer(self.settings.language).terms(self.query))

    @cached_property
    def subject(self) -> Sparse:
        """The subject's terms in order of id, with their idf. In formal prose "how" is as rare as jargon."""
        terms = dict.fromkeys(analyzer(self.settings.language).subject(self.query))
        ids = np.unique(term_ids(islice(terms, _SUBJECT_TERMS)))
        return Sparse(ids, self.view.idf(ids))

    def matches(self, text: str) -> list[tuple[str, int, int]]:
        """Where the query's terms stand in a text. Reranking, passages and highlights analyse it once between them."""
        if text not in self._matches:
            terms = self.terms
            self._matches[text] = [span for span in analyzer(self.settings.language).spans(text) if span[0] in terms]
        return self._matches[text]

    def timed(self, stage: str, work: Callable[[], T]) -> T:
        started = time.perf_counter()
        try:
            return work()
        finally:
            self.timings[stage] = self.timings.get(stage, 0.0) + 1000 * (time.perf_counter() - started)

    def side_by_side(self, jobs: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
        """The results of the jobs that finish in time. The others are named in `degraded`.

        Without a timeout of the caller's, the last job runs on this thread, which would otherwise only wait.
        """
        here = list(jobs) if self._inline else list(jobs)[-1:] if self.request.timeout is None else []
        futures: dict[str, Future[Any]] = {
            name: pool("search", _THREADS).submit(self.timed, name, job)
            for name, job in jobs.items()
            if name not in here
        }
        results = {}
        for name in [*here, *futures]:
            try:
                left = max(self.deadline - time.monotonic(), 0)
                results[name] = futures[name].result(left) if name in futures else self.timed(name, jobs[name])
            except _FATAL:
                raise
            except Exception as error:
                late = isinstance(error, TimeoutError) and name in futures and not futures[name].done()
                if late:
                    futures[name].cancel()
                self.degraded[name] = (
                    f"it missed the deadline of {self._timeout:g} s" if late else str(error) or repr(error)
                )
                self._errors.append(error)
                log.info(
                    "%s failed: %s", name, self.degraded[name], exc_info=not (late or isinstance(error, HybridError))
                )
        return results

    def give_up(self) -> HybridError:
        """The error for a search in which no leg answered."""
        return next((error for error in self._errors if isinstance(error, EngineError)), DegradedError(self.degraded))

    def leg_jobs(self, moved: Mapping[str, Any] | None = None) -> dict[str, Callable[[], Run]]:
        """`moved` gives the legs to run again, each with its new query: for BM25, the words to add."""
        legs = sorted(self.request.legs if moved is None else moved, key=["bm25", "sparse", "dense"].index)
        return {leg: partial(self._leg, leg, (moved or {}).get(leg)) for leg in legs}

    def _leg(self, leg: str, query: Any) -> Run:
        request = self.request
        size = min(request.depth + len(request.exclude), 10_000)
        if leg != "bm25" and query is None:
            query = self.queries[leg] = getattr(self.generation.encoders, leg).query(self.query)
        if leg == "bm25":
            asked = Bm25Query(self.query, request.params, self._known, query or {})
            run = self.engine.bm25(asked, size, request.filter, self.deadline)
        elif leg not in self.settings.local_legs:
            run = self.engine.nearest(query, size, request.filter, self.deadline)
        else:
            run = self.view.run(*(self._filtered or self.view).top(query, size), size)
        if request.exclude:
            run = dict(islice(((k, s) for k, s in run.items() if id_of(k) not in request.exclude), request.depth))
        if leg in request.floors:
            run = {key: score for key, score in run.items() if score >= request.floors[leg]}
        return run

    def _known(self, partition: Partition, seqs: Ints) -> list[str | None]:
        return self.view.keys(self.view.rows_of_versions(partition, seqs))

    def fetch(self, keys: Sequence[str], fields: Sequence[str] | None) -> dict[str, Document]:
        """Through the filter. No hit is shown without this, so it is given time even when the legs have used it all."""
        deadline = max(self.deadline, time.monotonic() + min(max(self._timeout, _LEAST_FETCH_TIME), DEFAULT_TIMEOUT))
        return self.engine.fetch(keys, self.request.filter, fields, deadline) if keys else {}

    def _load(self, keys: Sequence[str], text: bool) -> None:
        request, unknown = self.request, [key for key in keys if key not in self._documents]
        fields = request.fields
        if fields is not None and (text or request.highlight or request.passages):
            fields = [*fields, *self.settings.read_fields]
        fetched = self.fetch(unknown, fields)
        self._documents.update({key: fetched.get(key) for key in unknown})

    def expect(self, keys: Sequence[str]) -> None:
        """A server fetches these likely hits while we work out which of them are wanted."""
        if self.engine.remote and not self._inline:
            self._expected.append(pool("fetch", _THREADS).submit(self._load, keys, True))

    def first(self, keys: Iterable[str], count: int, *, text: bool = False) -> dict[str, Document]:
        """The first `count` of these that the engine vouches for. `text` says that their text will be read."""
        for fetching in self._expected:
            fetching.result()
        found: dict[str, Document] = {}
        remaining, batch = iter(keys), count
        while len(found) < count and (some := list(islice(remaining, batch))):
            self._load(some, text)
            found |= {key: document for key in some if (document := self._documents[key]) is not None}
            batch *= 2
        return dict(islice(found.items(), count))
