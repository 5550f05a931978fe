"""One consistent, immutable state of the local vectors. Rows number the documents across its segments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from hybrid_es.core.encoding import TERM_SPACE, Floats, Ints, Sparse
from hybrid_es.engines.base import Partition, Run, ranked
from hybrid_es.vectors.nearest import Mask
from hybrid_es.vectors.segment import SEQ_BITS, Segment, key_hashes

_NO_ROWS = np.empty(0, np.int64)


class View:
    """`parts` gives each partition's number, and the sequence number past which versions may be missing."""

    def __init__(self, segments: Sequence[Segment], alive: Mask, parts: dict[Partition, tuple[int, int]]) -> None:
        self.segments, self.alive, self.parts = segments, alive, parts
        self._starts = np.cumsum([0, *map(len, segments)]).tolist()
        self._alive = [None if (own := alive[a:b]).all() else own for a, b in self._bounds()]
        self.size = int(np.count_nonzero(alive))

    @cached_property
    def slots(self) -> Ints:
        """Each row's slot in the catalogue. They ascend."""
        return np.concatenate([_NO_ROWS, *(segment.slots for segment in self.segments)])

    def _bounds(self) -> Iterator[tuple[int, int]]:
        return zip(self._starts, self._starts[1:], strict=False)

    def _split(self, rows: Ints) -> Iterator[tuple[Segment, Ints, Ints]]:
        """Each segment that holds some of these rows, with their indexes in `rows` and their rows there."""
        for segment, (start, end) in zip(self.segments, self._bounds(), strict=True):
            if len(places := np.flatnonzero((rows >= start) & (rows < end))):
                yield segment, places, rows[places] - start

    def _find(self, by: str, values: Ints) -> Ints:
        rows = np.full(len(values), -1)
        for segment, start in zip(self.segments, self._starts, strict=False):
            places, found = segment.find(by, values)
            live = self.alive[found + start]
            rows[places[live]] = found[live] + start
        return rows

    def rows(self, keys: Sequence[str]) -> Ints:
        """-1 stands for a document that is not held, here and in every argument named `rows`."""
        return self._find("key", key_hashes(keys))

    def rows_of_versions(self, partition: Partition, seqs: Ints) -> Ints:
        return self._find("version", seqs | self.parts.get(partition, (-1, 0))[0] << SEQ_BITS)

    def seqs(self, partition: Partition, rows: Ints) -> Ints:
        """The sequence numbers of those of the rows that are in this partition."""
        versions = np.concatenate([_NO_ROWS, *(segment.versions[own] for segment, _, own in self._split(rows))])
        return np.asarray(versions[versions >> SEQ_BITS == self.parts[partition][0]] & (1 << SEQ_BITS) - 1)

    def keys(self, rows: Ints) -> list[str | None]:
        keys: list[str | None] = [None] * len(rows)
        for segment, places, own in self._split(rows):
            for place, key in zip(places.tolist(), segment.keys(own), strict=True):
                keys[place] = key
        return keys

    def top(self, query: Floats | Sparse, size: int, allowed: Mask | None = None) -> tuple[Ints, Floats]:
        """The best `size` rows and all that tie with the last, in no order. `allowed` holds live rows only."""
        every: list[tuple[Ints, Floats]] = [(_NO_ROWS, np.empty(0, np.float32))]
        for segment, alive, (start, end) in zip(self.segments, self._alive, self._bounds(), strict=True):
            own, scores = segment.top(query, size, alive if allowed is None else allowed[start:end])
            every.append((own + start, scores))
        rows, scores = (np.concatenate(arrays) for arrays in zip(*every, strict=True))
        keep = scores > -np.inf
        if len(scores) > size:
            keep &= scores >= np.partition(scores, -size)[-size]
        return rows[keep], scores[keep]

    def run(self, rows: Ints, scores: Floats, size: int) -> Run:
        return ranked({key: s for key, s in zip(self.keys(rows), scores.tolist(), strict=True) if key}, size)

    def score(self, query: Floats | Sparse, rows: Ints) -> Floats:
        scores = np.full(len(rows), -np.inf, np.float32)
        for segment, places, own in self._split(rows):
            scores[places] = segment.score(query, own)
        return scores

    def windows(self, rows: Ints, width: int) -> tuple[Ints, Floats, Ints]:
        """Every window of these rows: its index in `rows`, its vector and its span."""
        every: list[tuple[Ints, Floats, Ints]] = [(_NO_ROWS, np.empty((0, width), np.float32), np.empty((0, 2), int))]
        for segment, places, own in self._split(rows):
            owners, vectors, spans = segment.windows(own)
            every.append((places[owners], vectors.reshape(-1, width), spans))
        owners, vectors, spans = (np.concatenate(arrays) for arrays in zip(*every, strict=True))
        return owners, vectors, spans

    def weights(self, kind: str, rows: Ints) -> tuple[Ints, Sparse]:
        """The "sparse" weights or "terms" counts of these rows, with each one's index in `rows`."""
        every: list[tuple[Ints, Ints, Floats]] = [(_NO_ROWS, np.empty(0, np.uint32), np.empty(0, np.float32))]
        for segment, places, own in self._split(rows):
            owners, held = segment.weights(kind, own)
            every.append((places[owners], *held))
        owners, ids, weights = (np.concatenate(arrays) for arrays in zip(*every, strict=True))
        return owners, Sparse(ids, weights)

    @cached_property
    def _frequencies(self) -> Ints:
        frequencies = np.zeros(TERM_SPACE, np.int32)
        for segment in self.segments:
            terms, counts = segment.vocabulary()
            frequencies[terms] += counts.astype(np.int32)
        return frequencies

    def idf(self, terms: Ints) -> Floats:
        """BM25's. As in Lucene, a deleted document counts until its segment is rebuilt."""
        held = self._frequencies.take(terms).astype(np.float32)
        return np.asarray(np.log((len(self.alive) + 1) / (np.minimum(held, len(self.alive)) + 0.5)))

    @cached_property
    def centre(self) -> Floats | float:
        """What all the vectors have in common. As in `idf`, a deleted document still counts."""
        windows = sum(segment.window_count for segment in self.segments)
        return sum(segment.direction_sum for segment in self.segments) / max(windows, 1)

    def vector_count(self) -> int:
        return sum(s.vector_count(self.alive[a:b]) for s, (a, b) in zip(self.segments, self._bounds(), strict=True))
