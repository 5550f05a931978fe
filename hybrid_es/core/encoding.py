"""A document's encodings, and the bytes that they are stored as.

Little-endian: four uint32 counts (windows, width, sparse weights, terms); uint32 character spans, sparse ids and term
hashes; then float16 vectors, sparse weights and term counts.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]

TERM_SPACE = 1 << 20
_HEADER = struct.Struct("<4I")


class Sparse(NamedTuple):
    ids: Ints
    weights: Floats


class Windows(NamedTuple):
    """One vector for each span of characters."""

    vectors: Floats
    spans: Ints


NO_WEIGHTS = Sparse(np.empty(0, np.uint32), np.empty(0, np.float32))
NO_WINDOWS = Windows(np.empty((0, 0), np.float32), np.empty((0, 2), np.uint32))


class Encoding(NamedTuple):
    dense: Windows = NO_WINDOWS
    sparse: Sparse = NO_WEIGHTS
    terms: Sparse = NO_WEIGHTS

    def pack(self) -> bytes:
        whole = (self.dense.spans, self.sparse.ids, self.terms.ids)
        real = (self.dense.vectors, self.sparse.weights, self.terms.weights)
        return b"".join(
            [
                _HEADER.pack(*self.dense.vectors.shape, len(self.sparse.ids), len(self.terms.ids)),
                *(array.astype("<u4").tobytes() for array in whole),
                *(array.astype("<f2").tobytes() for array in real),
            ]
        )


def sections(packed: bytes) -> tuple[tuple[int, ...], list[bytes]]:
    """The four counts, and the six arrays' bytes in stored order."""
    counts = windows, width, sparse, terms = _HEADER.unpack_from(packed)
    parts, start = [], _HEADER.size
    for size in (8 * windows, 4 * sparse, 4 * terms, 2 * windows * width, 2 * sparse, 2 * terms):
        parts.append(packed[start : start + size])
        start += size
    return counts, parts


def is_whole(packed: bytes) -> bool:
    if len(packed) < _HEADER.size:
        return False
    windows, width, sparse, terms = _HEADER.unpack_from(packed)
    return bool(len(packed) == _HEADER.size + windows * (8 + 2 * width) + 6 * (sparse + terms))


def vectors_of(packed: bytes) -> Floats:
    counts, parts = sections(packed)
    return np.frombuffer(parts[3], "<f2").reshape(counts[:2])


def sparse_of(packed: bytes) -> Sparse:
    parts = sections(packed)[1]
    return Sparse(np.frombuffer(parts[1], "<u4"), np.frombuffer(parts[4], "<f2"))


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12))


def term_id(term: str) -> int:
    return xxhash.xxh32_intdigest(term.encode()) % TERM_SPACE


def term_ids(terms: Iterable[str]) -> Ints:
    return np.fromiter(map(term_id, terms), np.uint32)


def digest_of(text: str, fingerprint: int) -> bytes:
    """Names an encoding: equal digests mean the same text under the same models and settings."""
    return xxhash.xxh3_128_digest(text.encode(), seed=fingerprint)
