"""A filter on the FAISS legs. The engine alone judges it, before the top is cut.

Few matches are listed, and FAISS is restricted to them. Where there are many, FAISS is asked for extra candidates and
the engine says which of them match. Both speak in sequence numbers, which an engine lists much faster than ids.
"""

from __future__ import annotations

import threading

import numpy as np

from hybrid_es.core.documents import id_of, make_key, split_key
from hybrid_es.core.encoding import Floats, Ints, Sparse
from hybrid_es.core.filters import Filter, all_of
from hybrid_es.engines.base import Engine, seq_among, seq_range
from hybrid_es.vectors.nearest import Mask
from hybrid_es.vectors.view import View

_SPARE = 1.4
_CANDIDATE_COST = 2.0  # in listed matches
_MOST_CANDIDATES = 50_000  # a server takes 65,536 terms


class Filtered:
    """Lasts for one search, whose legs and passes share what the engine has said."""

    def __init__(self, engine: Engine, view: View, filter: Filter, deadline: float | None) -> None:
        self._engine, self._view, self._filter, self._deadline = engine, view, filter, deadline
        self._lock = threading.Lock()
        self._counts: dict[str, int] | None = None
        self._listed: Mask | None = None

    def _by_key(self, filter: Filter | None, among: Ints | None) -> Ints:
        """For the moments when our partitions are not the engine's: after a swap, before it has been followed."""
        view = self._view
        ids = None if among is None else {"terms": {"_id": [id_of(key) for key in view.keys(among) if key]}}
        found = [split_key(key) for key in self._engine.keys(all_of(filter, ids), self._deadline)]
        indices = {partition.index_name for partition in view.parts} - set(self._counts or ())
        keys = [make_key(id, routing, other) for id, routing, index in found for other in {index, *(index and indices)}]
        return view.rows(keys)

    def _matches(self, among: Ints | None) -> Mask:
        view, engine = self._view, self._engine
        places = [partition for partition in view.parts if partition.index_name in (self._counts or ())]
        shards = {(partition.index_name, partition.shard) for partition in places}
        rows = []
        if len(shards) < len(places) or len({name for name, _ in shards}) < len(self._counts or ()):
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

    def top(self, query: Floats | Sparse, size: int) -> tuple[Ints, Floats]:
        with self._lock:
            if self._counts is None:
                self._counts = self._engine.count(self._filter, self._deadline)
        matches = sum(self._counts.values())
        wanted = int(_SPARE * size * max(self._view.size / max(matches, 1), 1))
        while self._listed is None and wanted * _CANDIDATE_COST < matches and wanted < _MOST_CANDIDATES:
            rows, scores = self._view.top(query, wanted)
            if len(rows) > _MOST_CANDIDATES:
                break
            keep = self._matches(rows)[rows]
            if keep.sum() >= size or len(rows) < wanted:
                return rows[keep], scores[keep]
            wanted = int(wanted * min(8, _SPARE * size / max(keep.sum(), 1)))
        with self._lock:
            if self._listed is None:
                self._listed = self._matches(None)
        return self._view.top(query, size, self._listed)
