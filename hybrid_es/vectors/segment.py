"""An immutable, searchable copy of one range of the catalogue. On disk it is memory-mapped, so workers share it."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from hybrid_es.core.encoding import Floats, Ints, Sparse, sections, unit
from hybrid_es.core.errors import DamagedCacheError
from hybrid_es.core.files import checksum
from hybrid_es.vectors.nearest import SKETCH_WIDTH, Mask, Nearest, sketch, widen

SEQ_BITS = 40  # a version is its part, then its sequence number
_SCORE_UP_TO = 1000  # so few allowed documents are cheaper to score than to search for
_SAMPLE = 4096
HALVES_UP_TO = 300_000  # vectors that are kept in float16; more are rounded to 8 bits, which moves a cosine by 0.0004
_STORED = (
    *((name, "<u4") for name in ("spans", "sparse_ids", "terms_ids")),
    *((name, "<f2") for name in ("vectors", "sparse_weights", "terms_weights")),
)


def key_hashes(keys: Iterable[str]) -> Ints:
    return np.array([xxhash.xxh3_64_intdigest(key.encode()) for key in keys], np.uint64)


def _starts(counts: Any) -> Ints:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _spread(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For items stored row after row: the places of these rows' items, and each one's index in `rows`."""
    first = starts[rows]
    counts = starts[rows + 1] - first
    owners = np.repeat(np.arange(len(rows)), counts)
    return np.arange(len(owners)) + (first - np.cumsum(counts) + counts)[owners], owners


def rounded(vectors: Floats) -> dict[str, Any]:
    """Each vector as whole numbers, and what to multiply them by."""
    whole, scales = np.empty(vectors.shape, np.int8), np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), _SAMPLE):
        some = slice(start, start + _SAMPLE)
        block = widen(vectors[some])
        scales[some] = np.maximum(np.abs(block).max(axis=1), 1e-12) / 127
        whole[some] = np.rint(block / scales[some, None])
    return {"vectors": whole, "vectors_scales": scales}


class Segment:
    """Holds the entries with `low <= slot < high`, a row each, in the order of their slots."""

    def __init__(self, low: int, high: int, arrays: dict[str, Any], indexes: dict[str, Nearest]) -> None:
        self.low, self.high, self._arrays, self._indexes = low, high, arrays, indexes
        self.slots: Ints = arrays["slots"]
        self.versions: Ints = arrays["versions"]
        self.window_count = len(arrays["vectors"])
        self._keys = memoryview(arrays["keys"])

    def __len__(self) -> int:
        return len(self.slots)

    @classmethod
    def build(cls, low: int, high: int, rows: Iterable[tuple[int, str, int, int, bytes]], *, quick: bool) -> Segment:
        slots, versions, counts, keys = array("q"), array("q"), array("q"), []
        buffers = [bytearray() for _ in _STORED]
        for slot, key, part, seq, encoding in rows:
            slots.append(slot)
            versions.append(part << SEQ_BITS | seq)
            keys.append(key)
            sizes, parts = sections(encoding)
            counts.extend(sizes)
            for buffer, part_bytes in zip(buffers, parts, strict=True):
                buffer += part_bytes
        windows, widths, sparse, terms = np.array(counts, np.int64).reshape(-1, 4).T
        width, spelled = int(widths.max(initial=0)), [key.encode() for key in keys]
        arrays: dict[str, Any] = {n: np.frombuffer(b, kind) for (n, kind), b in zip(_STORED, buffers, strict=True)}
        arrays |= {
            "slots": np.array(slots, np.int64),
            "versions": np.array(versions, np.int64),
            "keys": np.frombuffer(b"".join(spelled), np.uint8),
            "keys_starts": _starts(list(map(len, spelled))),
            "spans": arrays["spans"].reshape(-1, 2),
            "vectors": arrays["vectors"].reshape(windows.sum(), width),
            "owners": np.repeat(np.arange(len(keys), dtype=np.int32), windows),
            "vectors_starts": _starts(windows),
            "sparse_starts": _starts(sparse),
            "terms_starts": _starts(terms),
        }
        arrays["vocabulary"], arrays["frequencies"] = np.unique(arrays["terms_ids"], return_counts=True)
        for name, values in (("key", key_hashes(keys)), ("version", arrays["versions"])):
            arrays[f"{name}_order"] = order = np.argsort(values)
            arrays[f"{name}_sorted"] = values[order]
        segment = cls(low, high, arrays, {})
        if width:
            vectors = arrays["vectors"]
            dense = Nearest.build(len(vectors), width, lambda rows: widen(vectors[rows]), quick=quick, lists=True)
            segment._indexes["dense"] = dense
            arrays |= rounded(vectors) if len(vectors) > HALVES_UP_TO else {}
        if sparse.any() and len(keys) > _SCORE_UP_TO:

            def sketches(rows: Ints) -> Floats:
                return sketch(*segment.weights("sparse", rows), len(rows))

            segment._indexes["sparse"] = Nearest.build(len(keys), SKETCH_WIDTH, sketches, quick=quick, lists=False)
        return segment

    def write(self, folder: Path) -> dict[str, str]:
        """Returns each file's checksum. They make an fsync needless: a torn file is noticed, and built again."""
        folder.mkdir(parents=True)
        for name, values in self._arrays.items():
            np.save(folder / f"{name}.npy", values, allow_pickle=False)
        for name, index in self._indexes.items():
            index.write(folder / f"{name}.faiss")
        return {path.name: checksum(path) for path in folder.iterdir()}

    @classmethod
    def read(cls, low: int, high: int, folder: Path, checksums: dict[str, str]) -> Segment:
        try:
            paths = [folder / name for name in checksums]
            if garbled := [path for path in paths if checksum(path) != checksums[path.name]]:
                raise DamagedCacheError(f"{garbled[0]} is garbled.")
            arrays = {path.stem: np.asarray(np.load(path, "r")) for path in paths if path.suffix == ".npy"}
            return cls(low, high, arrays, {path.stem: Nearest.read(path) for path in paths if path.suffix == ".faiss"})
        except (FileNotFoundError, RuntimeError) as error:
            raise DamagedCacheError(f"{folder} is incomplete.") from error

    def keys(self, rows: Ints) -> list[str]:
        starts, keys = self._arrays["keys_starts"], self._keys
        return [str(keys[a:b], "utf-8") for a, b in zip(starts[rows].tolist(), starts[rows + 1].tolist(), strict=True)]

    def find(self, by: str, values: Ints) -> tuple[Ints, Ints]:
        """By "key" hash or by "version": which of the values are here, and their rows."""
        ordered = self._arrays[f"{by}_sorted"]
        places = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
        found = np.flatnonzero(ordered[places] == values)
        return found, self._arrays[f"{by}_order"][places[found]]

    def weights(self, kind: str, rows: Ints) -> tuple[Ints, Sparse]:
        """The "sparse" weights or "terms" counts of these rows, with each one's index in `rows`."""
        places, owners = _spread(self._arrays[f"{kind}_starts"], rows)
        ids, weights = (self._arrays[f"{kind}_{part}"].take(places) for part in ("ids", "weights"))
        return owners, Sparse(ids, widen(weights))

    def _vectors(self, places: Ints) -> Floats:
        vectors, scales = self._arrays["vectors"].take(places, 0), self._arrays.get("vectors_scales")
        return widen(vectors) if scales is None else np.asarray(vectors * scales[places, None])

    def windows(self, rows: Ints) -> tuple[Ints, Floats, Ints]:
        """Every window of these rows: its index in `rows`, its vector and its span."""
        places, owners = _spread(self._arrays["vectors_starts"], rows)
        return owners, self._vectors(places), self._arrays["spans"].take(places, 0)

    def vocabulary(self) -> tuple[Ints, Ints]:
        """Term hashes, and how many rows hold each."""
        return self._arrays["vocabulary"], self._arrays["frequencies"]

    @cached_property
    def direction_sum(self) -> Floats | float:
        """The sum of its vectors at length 1, estimated from a sample of a large segment."""
        count = self.window_count
        sample = unit(self._vectors(np.arange(0, count, count // _SAMPLE + 1)))
        return np.asarray(sample.mean(axis=0) * count) if count else 0.0

    def vector_count(self, alive: Mask) -> int:
        return int(alive[self._arrays["owners"]].sum())

    def score(self, query: Floats | Sparse, rows: Ints) -> Floats:
        """From each row's own vectors or weights. A row with nothing to compare gets minus infinity."""
        scores = np.full(len(rows), -np.inf, np.float32)
        if isinstance(query, Sparse):
            owners, held = self.weights("sparse", rows)
            table = np.zeros(int(query.ids.max(initial=0)) + 2, np.float32)
            table[query.ids] = query.weights
            sums = np.bincount(owners, table.take(held.ids, mode="clip") * held.weights, len(rows))
            scores[sums > 0] = sums[sums > 0]
        elif "dense" in self._indexes:
            owners, vectors, _ = self.windows(rows)
            np.maximum.at(scores, owners, np.einsum("ij,j->i", vectors, query))
        return scores

    def top(self, query: Floats | Sparse, size: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        """Rows and scores that include the best `size` of those allowed, and all that tie with the last."""
        sparse = isinstance(query, Sparse)
        index = self._indexes.get("sparse" if sparse else "dense")
        left = len(self) if allowed is None else int(np.count_nonzero(allowed))
        if index is None or left <= max(size, 0 if index.exact and not sparse else _SCORE_UP_TO):
            rows = np.arange(len(self)) if allowed is None else np.flatnonzero(allowed)
            return rows, self.score(query, rows)
        owners = None if sparse else self._arrays["owners"]
        total = len(self) if owners is None else len(owners)
        point = sketch(np.zeros(len(query.ids), np.int64), query, 1)[0] if isinstance(query, Sparse) else query
        mask = allowed if allowed is None or owners is None else allowed[owners]
        spare = 4.0 if sparse else 1.1 if index.exact else 2.5  # how far the estimates can misplace a row
        count = int(max(size, 0 if spare < 2 else 100) * spare * min(total / len(self), 2)) + 8
        while True:
            found = index.candidates(point, min(count, total), mask, left / len(self))
            rows = np.unique(found if owners is None else owners[found])
            scores = self.score(query, rows)
            if len(found) < count or (len(rows) > size and np.partition(scores, -size)[-size] > scores.min()):
                return rows, scores
            if sparse and scores.min() == -np.inf:  # past the rows that share a term with the query
                return rows, scores
            count *= 4


def merge_from(sizes: Sequence[int], new: int, ratio: int) -> int:
    """Where to start rebuilding, so that each segment stays `ratio` times the size of all the later ones."""
    start = len(sizes)
    while start and sizes[start - 1] <= ratio * new:
        start -= 1
        new += sizes[start]
    return start
