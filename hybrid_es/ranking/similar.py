"""The arithmetic of feedback and smoothing: what the top documents have in common, and which are alike."""

from __future__ import annotations

import numpy as np

from hybrid_es.core.encoding import Floats, Ints, Sparse, unit
from hybrid_es.ranking.recipe import Smoothing

_BLOCK = 64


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


def lexical_similarity(owners: Ints, terms: Sparse, documents: int) -> Floats:
    """Dot products between documents. A term that only one of them holds adds nothing, so it gets no column."""
    _, columns, holders = np.unique(terms.ids, return_inverse=True, return_counts=True)
    shared = holders[columns] > 1
    matrix = np.zeros((documents, int((holders > 1).sum())), np.float32)
    matrix[owners[shared], (np.cumsum(holders > 1) - 1)[columns[shared]]] = terms.weights[shared]
    return gram(matrix)


def gram(matrix: Floats) -> Floats:
    """`matrix @ matrix.T`, in blocks too small for BLAS to wake its threads, which would spin against the legs."""
    rows, width = matrix.shape
    padded = np.zeros((rows, width + -width % _BLOCK), np.float32)
    padded[:, :width] = matrix
    blocks = padded.reshape(rows, -1, _BLOCK).transpose(1, 0, 2)
    return np.asarray((blocks @ blocks.transpose(0, 2, 1).copy()).sum(axis=0))


def smooth(scores: Floats, similarity: Floats, options: Smoothing) -> Floats:
    """Stays within the range of `scores`. A document with no similar neighbour keeps its score."""
    others = np.maximum(similarity, 0)
    np.fill_diagonal(others, 0)
    nearest = np.argsort(-others, axis=1, kind="stable")[:, : options.neighbours]
    weights = np.take_along_axis(others, nearest, axis=1).astype(np.float64) ** 2
    total = weights.sum(axis=1)
    mean = np.where(total > 0, (weights * scores[nearest]).sum(axis=1) / np.maximum(total, 1e-30), scores)
    return np.asarray((1 - options.weight) * scores + options.weight * mean)
