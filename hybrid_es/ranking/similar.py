"""The arithmetic of feedback and smoothing: what the top documents have in common, and which are alike."""

from __future__ import annotations

import numpy as np

from hybrid_es.core.encoding import TERM_SPACE, Floats, Ints, Sparse, unit
from hybrid_es.ranking.recipe import Smoothing

_BLOCK = 64
_ROUNDING = 1e-10  # squared likeness that is only an error of arithmetic


def shares(scores: Floats, floor: float) -> Floats:
    """How much each of the top documents counts. They sum to 1, and a clear winner takes most."""
    lifted = np.maximum(scores - floor, 0) ** 6
    return lifted / lifted.sum() if lifted.sum() > 0 else np.full(len(scores), 1 / len(scores))


def term_weights(owners: Ints, counts: Floats, idf: Floats, documents: int) -> Floats:
    """BM25's weight for each term of each document, scaled to length 1 in each."""
    weights = idf * counts / (counts + 1.2)
    return np.asarray(weights / np.sqrt(np.bincount(owners, weights * weights, documents))[owners], np.float32)


def heaviest(terms: Sparse, count: int) -> Sparse:
    """Sums the weights of equal ids, and keeps the largest."""
    ids, places = np.unique(terms.ids, return_inverse=True)
    sums = np.bincount(places, terms.weights, len(ids))
    order = np.argsort(-sums, kind="stable")[:count]
    return Sparse(ids[order], sums[order].astype(np.float32))


def usage(owners: Ints, terms: Sparse, vectors: Floats, asked: Sparse) -> Floats:
    """Where the `asked` terms point. Each has one vote, of its weight, for the mean of the documents that hold it."""
    held = np.flatnonzero(np.isin(terms.ids, asked.ids))
    matrix = np.zeros((len(asked.ids), len(vectors)), np.float32)
    matrix[np.searchsorted(asked.ids, terms.ids[held]), owners[held]] = terms.weights[held]
    return unit(np.einsum("t,tj->j", asked.weights, unit(np.einsum("ti,ij->tj", matrix, vectors))))


def likeness(owners: Ints, terms: Sparse, vectors: Floats, count: int) -> Floats:
    """How alike the first `count` documents are to each of them all: the dot product of their terms and vectors.

    Each one's mean likeness to the others is taken off, or a document that resembles all would be everyone's neighbour.
    """
    documents, weights = len(vectors), terms.weights
    table = np.empty(TERM_SPACE, np.int32)
    table[terms.ids] = np.arange(len(owners), dtype=np.int32)
    numbers = table.take(terms.ids).astype(np.intp)  # one for each distinct term, without sorting them
    used = np.zeros(len(owners), bool)
    used[numbers[owners < count]] = True
    used &= np.bincount(numbers, minlength=len(owners)) > 1  # any other term adds nothing, so it gets no column
    width, kept = vectors.shape[1] + int(used.sum()), np.flatnonzero(used[numbers])
    matrix = np.zeros((documents, width + -width % _BLOCK), np.float32)
    matrix[:, : vectors.shape[1]] = vectors
    matrix[owners[kept], (np.cumsum(used) - 1 + vectors.shape[1])[numbers[kept]]] = weights[kept]
    sums = np.bincount(owners, weights * (np.bincount(numbers, weights)[numbers] - weights), documents)
    means = (sums + np.einsum("ij,ij->i", vectors, vectors.sum(axis=0) - vectors)) / (documents - 1)
    return np.asarray(_products(matrix, count) - (means[:count, None] + means) / 2)


def _products(matrix: Floats, count: int) -> Floats:
    """`matrix[:count] @ matrix.T`, in blocks too small for BLAS to wake its threads, which spin against the legs."""
    blocks = matrix.reshape(len(matrix), -1, _BLOCK).transpose(1, 0, 2)
    first = blocks[:, :count].transpose(0, 2, 1).copy()
    return np.concatenate([(blocks[:, at : at + _BLOCK] @ first).sum(axis=0) for at in range(0, len(matrix), _BLOCK)]).T


def smooth(scores: Floats, likeness: Floats, options: Smoothing) -> Floats:
    """A score for each row of `likeness`, within the range of `scores`. One with no like neighbour keeps its score."""
    others, own = np.maximum(likeness, 0), scores[: len(likeness)]
    np.fill_diagonal(others, 0)
    count = min(options.neighbours, len(scores) - 1)
    nearest = np.argpartition(-others, count, axis=1)[:, :count]
    weights = np.take_along_axis(others, nearest, axis=1) ** 2
    total = weights.sum(axis=1)
    mean = np.where(total > _ROUNDING, (weights * scores[nearest]).sum(axis=1) / np.maximum(total, _ROUNDING), own)
    return np.asarray((1 - options.weight) * own + options.weight * mean)
