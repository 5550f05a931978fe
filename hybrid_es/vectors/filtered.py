"""A filter on the FAISS legs. The engine alone judges it, before the top is cut.

Few matches are listed, and FAISS is restricted to them. Where there are many, FAISS is asked for extra candidates and
the engine says which of them match. Both speak in sequence numbers, which an engine lists much faster than ids.
A version of a document never changes, so for a filter seen before the engine is asked only about newer versions.
"""

from __future__ import annotations

import threading
import time
from typing import NamedTuple

import numpy as np
import xxhash

from hybrid_es.core.documents import id_of, make_key, split_key, to_json
from hybrid_es.core.encoding import Floats, Ints, Sparse
from hybrid_es.core.filters import Filter, all_of, is_self_contained
from hybrid_es.engines.base import Engine, seq_among, seq_range
from hybrid_es.vectors.nearest import Mask
from hybrid_es.vectors.view import View

_SPARE = 1.4
_CANDIDATE_COST = 2.0  # in listed matches
_MOST_CANDIDATES = 50_000  # a server takes 65,536 terms
_REUSE = 10  # how many searches a filter that has come twice is expected to serve
_REMEMBERED, _LIFE = 128, 60.0  # filters, and seconds


class _Seen(NamedTuple):
    """`slots` are the matches among the slots up to `last`, if they have been listed."""

    until: float
    partitions: frozenset[object]
    matches: int
    last: int = 0
    slots: Ints | None = None


Memory = dict[int, _Seen]
"""What the engine has said of recent filters, oldest first."""


class Filtered:
    """Lasts for one search, whose legs and passes share what the engine has said."""

    def __init__(self, engine: Engine, view: View, filter: Filter, deadline: float | None, memory: Memory) -> None:
        self._engine, self._view, self._filter, self._deadline = engine, view, filter, deadline
        self._lock = threading.Lock()
        self._memory = memory if is_self_contained(filter) else {}
        self._name = xxhash.xxh3_128_intdigest(to_json(filter))
        self._seen: _Seen | None = None
        self._indices: set[str] = set()
        self._cost = _CANDIDATE_COST
        self._listed: Mask | None = None

    def _by_key(self, filter: Filter | None, among: Ints | None) -> Ints:
        """For the moments when our partitions are not the engine's: after a swap, before it has been followed."""
        view = self._view
        ids = None if among is None else {"terms": {"_id": [id_of(key) for key in view.keys(among) if key]}}
        found = [split_key(key) for key in self._engine.keys(all_of(filter, ids), self._deadline)]
        indices = {partition.index_name for partition in view.parts} - self._indices
        keys = [make_key(id, routing, other) for id, routing, index in found for other in {index, *(index and indices)}]
        return view.rows(keys)

    def _matches(self, among: Ints | None) -> Mask:
        view, engine = self._view, self._engine
        places = [partition for partition in view.parts if partition.index_name in self._indices]
        shards = {(partition.index_name, partition.shard) for partition in places}
        rows = []
        if len(shards) < len(places) or len({name for name, _ in shards}) < len(self._indices):
            rows.append(self._by_key(self._filter, among))
            places = []
        for partition in places:
            newer = seq_range(view.parts[partition][1] + 1)
            asked = None if among is None else {"bool": {"should": [seq_among(view.seqs(partition, among)), newer]}}
            seqs = engine.seqs(partition, all_of(self._filter, asked), self._deadline)
            rows.append(found := view.rows_of_versions(partition, seqs))
            # A document that was updated a moment ago is still found by its old vector.
            if len(unknown := seqs[found < 0][-_MOST_CANDIDATES:]):
                rows.append(view.rows(engine.keys(seq_among(unknown), self._deadline, partition)))
        mask = np.zeros(len(view.alive) + 1, bool)  # the last place takes the -1s
        for some in rows:
            mask[some] = True
        return mask[:-1]

    def _remember(self, seen: _Seen) -> _Seen:
        self._memory.pop(self._name, None)
        self._memory[self._name] = seen
        for oldest in list(self._memory)[:-_REMEMBERED]:
            self._memory.pop(oldest, None)
        return seen

    def _plan(self) -> _Seen:
        seen, partitions = self._memory.get(self._name), frozenset(self._view.parts)
        if seen and seen.until > time.monotonic() and seen.partitions == partitions:
            self._indices, self._cost = {partition.index_name for partition in self._view.parts}, _REUSE * self._cost
            return seen
        counts = self._engine.count(self._filter, self._deadline)
        self._indices = set(counts)
        return self._remember(_Seen(time.monotonic() + _LIFE, partitions, sum(counts.values())))

    def _list(self, seen: _Seen) -> Mask:
        view, slots = self._view, self._view.slots
        newer = np.arange(np.searchsorted(slots, seen.last, "right"), len(slots))
        if seen.slots is None or len(newer) > min(max(seen.matches, 1000), _MOST_CANDIDATES):
            mask = self._matches(None)
        else:
            mask = self._matches(newer)
            rows = np.minimum(np.searchsorted(slots, seen.slots), len(slots) - 1)
            mask[rows[(slots[rows] == seen.slots) & view.alive[rows]]] = True
        if len(matches := slots[mask]) <= _MOST_CANDIDATES:
            self._remember(seen._replace(matches=len(matches), last=int(slots[-1]), slots=matches))
        return mask

    def top(self, query: Floats | Sparse, size: int) -> tuple[Ints, Floats]:
        if not self._view.size:
            return self._view.top(query, size)
        with self._lock:
            seen = self._seen = self._seen or self._plan()
        wanted = int(_SPARE * size * max(self._view.size / max(seen.matches, 1), 1))
        listed = self._listed is not None or seen.slots is not None
        while not listed and wanted * self._cost < seen.matches and wanted < _MOST_CANDIDATES:
            rows, scores = self._view.top(query, wanted)
            if len(rows) > _MOST_CANDIDATES:
                break
            keep = self._matches(rows)[rows]
            if keep.sum() >= size or len(rows) < wanted:
                return rows[keep], scores[keep]
            wanted = int(wanted * min(8, _SPARE * size / max(int(keep.sum()), 1)))
        with self._lock:
            if self._listed is None:
                self._listed = self._list(seen)
        return self._view.top(query, size, self._listed)
