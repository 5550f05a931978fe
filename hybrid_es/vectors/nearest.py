"""FAISS: chooses an index for a number of vectors, and asks it for candidates that are then scored again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from hybrid_es.core.encoding import Floats, Ints, Sparse

Mask = NDArray[np.bool_]

SCAN_UP_TO = 4000  # vectors that are scanned whole, in float16
CODES_UP_TO = 300_000  # vectors whose 4-bit codes are scanned whole; more are split into lists
SKETCH_WIDTH = 2048
_PROBED = 0.15  # the share of the lists that a query reads
_COPIES = np.arange(32, dtype=np.uint64)
_CHUNK = 1 << 21  # numbers added at a time


@contextmanager
def _one_thread() -> Iterator[None]:
    """OpenMP's threads would spin against the encoder's, and hang a forked child. The setting is per thread."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def widen(vectors: Floats) -> Floats:
    """float16 to float32, several times as fast as numpy does it."""
    if not vectors.size:
        return np.empty(vectors.shape, np.float32)
    codes = np.ascontiguousarray(vectors).view(np.uint8).reshape(1, -1)
    wide: Floats = faiss.ScalarQuantizer(vectors.size, faiss.ScalarQuantizer.QT_fp16).decode(codes)
    return wide.reshape(vectors.shape)


def sketch(owners: Ints, sparse: Sparse, rows: int) -> Floats:
    """Hashes each term to several signed columns. Dot products of sketches estimate those of the sparse vectors.

    With one column a term, a sketch is a few spikes, which 4-bit codes flatten.
    """
    mixed = (sparse.ids.astype(np.uint64)[:, None] * np.uint64(len(_COPIES)) + _COPIES) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    places = (owners.astype(np.int64) * SKETCH_WIDTH)[:, None] + (mixed >> np.uint64(40)).view(np.int64) % SKETCH_WIDTH
    signed = np.where(mixed >> np.uint64(63), -sparse.weights[:, None], sparse.weights[:, None])
    sums = np.bincount(places.ravel(), signed.ravel(), rows * SKETCH_WIDTH)
    return sums.astype(np.float32).reshape(rows, SKETCH_WIDTH)


class Nearest:
    def __init__(self, index: Any) -> None:
        self._index = index
        self._lists = getattr(index, "nlist", 0)
        self.exact = isinstance(index, faiss.IndexScalarQuantizer)

    @classmethod
    def build(cls, count: int, width: int, vectors: Callable[[Ints], Floats], *, quick: bool, lists: bool) -> Nearest:
        """`vectors` gives rows by number. `quick` forbids training."""
        if quick or count <= SCAN_UP_TO or width % 2:
            index = faiss.index_factory(width, "SQfp16", faiss.METRIC_INNER_PRODUCT)
        elif count <= CODES_UP_TO or not lists:
            index = faiss.index_factory(width, f"PQ{width // 2}x4fs", faiss.METRIC_INNER_PRODUCT)
        else:
            layout = f"IVF{3 * math.isqrt(count)},PQ{width // 2}x4fs"
            index = faiss.index_factory(width, layout, faiss.METRIC_INNER_PRODUCT)
            index.cp.niter = 10
        with _one_thread():
            if not index.is_trained:
                index.pq.cp.niter = 10
                size = min(max(2048, 40 * getattr(index, "nlist", 0)), count)
                sample = np.random.default_rng(0).choice(count, size, False)
                index.train(vectors(np.sort(sample)))
            step = _CHUNK // width
            for start in range(0, count, step):
                index.add(vectors(np.arange(start, min(start + step, count))))
        return cls(index)

    @classmethod
    def read(cls, path: Path) -> Nearest:
        return cls(faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC))

    def write(self, path: Path) -> None:
        with path.open("wb") as file:  # through Python, so that a full disk is an OSError
            file.write(faiss.serialize_index(self._index))

    def candidates(self, query: Floats, count: int, allowed: Mask | None, share: float) -> Ints:
        """`share` is how much of the index `allowed` leaves. The fewer are left, the more lists are read."""
        parameters = faiss.SearchParametersIVF() if self._lists else faiss.SearchParameters()
        if self._lists:
            wanted = max(_PROBED / math.sqrt(share), 8 * count / (share * self._index.ntotal))
            parameters.nprobe = min(self._lists, math.ceil(self._lists * wanted))
        if allowed is not None:
            bits = np.packbits(allowed, bitorder="little")
            parameters.sel = selector = faiss.IDSelectorBitmap(bits)  # noqa: F841  (it must outlive the search)
        with _one_thread():
            rows = self._index.search(query[None], count, params=parameters)[1][0]
        return np.asarray(rows[rows >= 0])  # -1 pads a short answer
