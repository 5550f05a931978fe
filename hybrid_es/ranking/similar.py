"""The arithmetic of feedback and smoothing: what the top documents have in common, and which are alike."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from hybrid_es.core.encoding import TERM_SPACE, Floats, Ints, Sparse, unit
from hybrid_es.ranking.variants import Variant

_BLOCK = 64
_COVERED = 16  # terms that a longer query's coverage is scaled down to
_LENT = 0.9  # a term that every neighbour holds still counts less than a document's own
_RAREST = 8.5  # the idf of a term in one document of 5,000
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


def _holdings(owners: Ints, terms: Sparse, asked: Sparse, documents: int) -> Floats:
    """Each `asked` term's weight in each document."""
    held = np.flatnonzero(np.isin(terms.ids, asked.ids))
    matrix = np.zeros((len(asked.ids), documents), np.float32)
    matrix[np.searchsorted(asked.ids, terms.ids[held]), owners[held]] = terms.weights[held]
    return matrix


def usage(owners: Ints, terms: Sparse, vectors: Floats, asked: Sparse) -> Floats:
    """Where the `asked` terms point. Each has one vote, of its weight, for the mean of the documents that hold it."""
    matrix = _holdings(owners, terms, asked, len(vectors))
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


def neighbours(likeness: Floats, count: int) -> Floats:
    """For each row of `likeness`, its nearest columns' shares, which sum to 1. One with none alike has only itself."""
    weights = np.maximum(likeness, 0) ** 2
    np.fill_diagonal(weights, 0)
    weights *= weights >= np.sort(weights, axis=1)[:, -min(count, weights.shape[1]), None]
    alone = np.flatnonzero(weights.sum(axis=1) <= _ROUNDING)
    weights[alone] = 0
    weights[alone, alone] = 1
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def smooth(scores: Floats, neighbours: Floats, weight: float) -> Floats:
    """A score for each row of `neighbours`, within the range of `scores`."""
    return np.asarray((1 - weight) * scores[: len(neighbours)] + weight * np.einsum("ij,j->i", neighbours, scores))


def rarity(idf: Floats, documents: int) -> Floats:
    """From 0, for a term that all the documents hold, to about 1 for the rarest."""
    return np.asarray(np.minimum(idf / min(math.log(documents + 2), _RAREST), 1) ** 2)


def coverage(owners: Ints, terms: Sparse, asked: Sparse, neighbours: Floats, variants: Iterable[Variant]) -> Floats:
    """For each row of `neighbours`, the weight of the `asked` terms that it holds, or that its neighbours lend it.

    BM25 lets one repeated word outweigh a missing one. This does not.
    """
    held = (_holdings(owners, terms, asked, neighbours.shape[1]) > 0).astype(np.float32)
    for variant in variants:
        cells = np.searchsorted(asked.ids, variant.of), owners[terms.ids == variant.id]
        held[cells] = np.maximum(held[cells], variant.weight)
    covered = np.maximum(held[:, : len(neighbours)], _LENT * np.einsum("tj,ij->ti", held, neighbours))
    return np.asarray(np.einsum("t,ti->i", asked.weights, covered) * _COVERED / max(len(held), _COVERED))
