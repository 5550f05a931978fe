"""Feedback and smoothing, from the term counts and vectors that are held locally."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice, pairwise, takewhile
from typing import Any

import numpy as np

from hybrid_es.core.analysis import analyzer
from hybrid_es.core.documents import Document, text_of
from hybrid_es.core.encoding import Floats, Ints, Sparse, unit
from hybrid_es.engines.base import Run, ranked
from hybrid_es.index.retrieval import Retrieval
from hybrid_es.ranking import similar, variants
from hybrid_es.ranking.recipe import Feedback, Smoothing

_SPARSE_TERMS = 64
_PAIRS = _VARIANTS = 16
_POOL = 200  # candidates from which usage is read
_LIFT = 0.3  # how far usage may raise a candidate, when the first are chosen, as a share of the top score
_CROWD, _AWAY = 60, 0.4  # what all the candidates share cannot tell them apart, so the dense query moves away from it
_DENSE_LIKENESS = 0.25  # the rest of two documents' similarity is in their words
_NEIGHBOURHOOD = 2  # candidates that may be neighbours, for each one that is smoothed
_READ = 5000  # characters of a document in which to look for a term's spelling


def _vectors(retrieval: Retrieval, rows: Ints) -> Floats:
    """The direction of each row's mean window, or zeros."""
    owners, vectors, _ = retrieval.view.windows(rows, len(retrieval.queries["dense"]))
    sums = np.zeros((len(rows), vectors.shape[1]), np.float32)
    places = np.flatnonzero(np.diff(owners, prepend=-1))
    last = np.append(np.diff(owners), 1) != 0
    sums[owners[places]] = vectors.take(places, 0)
    while len(places := places[~last[places]] + 1):  # every second window, then third: reduceat is several times slower
        sums[owners[places]] += vectors.take(places, 0)
    return unit(sums)


def _terms(retrieval: Retrieval, rows: Ints) -> tuple[Ints, Sparse]:
    owners, (ids, counts) = retrieval.view.weights("terms", rows)
    return owners, Sparse(ids, similar.term_weights(owners, counts, retrieval.view.idf(ids), len(rows)))


def _expansion(retrieval: Retrieval, terms: Sparse, written: list[str], share: float) -> dict[str, float]:
    """The terms as words that were `written` in the documents, which the engine's own analyser will understand."""
    analyse = analyzer(retrieval.settings.language)
    wanted = dict(zip(terms.ids.tolist(), terms.weights.tolist(), strict=True))
    words = {}
    for word in takewhile(lambda _: wanted, written):
        if (id := analyse.word_id(word)) in wanted:
            words[word] = wanted.pop(id)
    scale = max(len(analyse.terms(retrieval.query)), 1) * share / (1 - share) / (sum(words.values()) or 1)
    return {word: weight * scale for word, weight in words.items()}


def _pairs(retrieval: Retrieval, weight: float) -> dict[str, float]:
    """The query's text from each term to the next."""
    spans = analyzer(retrieval.settings.language).spans(retrieval.query)[: _PAIRS + 1] if weight else []
    return {retrieval.query[start:end]: weight for (_, start, _), (_, _, end) in pairwise(spans)}


def _variants(retrieval: Retrieval, written: list[str]) -> list[variants.Variant]:
    """Written words that look like those of the query's subject. One that is commoner than the query's counts less."""
    analyse, found = analyzer(retrieval.settings.language), dict[tuple[int, int], variants.Variant]()
    subject = set(retrieval.subject.ids.tolist())
    asked = [word for word in analyse.words(retrieval.query.lower()) if analyse.word_id(word) in subject]
    for own, word in variants.candidates(asked, dict.fromkeys(map(str.lower, written))):
        pair = id, of = analyse.word_id(word), analyse.word_id(own)
        if id >= 0 and id not in subject and (weight := variants.closeness(own, word)):
            idf, own_idf = retrieval.view.idf(np.array(pair)).tolist()
            variant = variants.Variant(word, id, of, weight * min(idf / own_idf, 1))
            found[pair] = max(found.get(pair, variant), variant, key=lambda variant: variant.weight)
    return sorted(found.values(), key=lambda variant: -variant.weight)[:_VARIANTS]


def _lexical(retrieval: Retrieval, documents: Iterable[Document], terms: Sparse, options: Feedback) -> dict[str, float]:
    """The words to add to the BM25 query."""
    texts = (text_of(document, retrieval.settings.embedded_fields)[:_READ] for document in documents)
    written = analyzer(retrieval.settings.language).words(" ".join(texts))
    added = _expansion(retrieval, terms, written, options.lexical)
    retrieval.variants = _variants(retrieval, written) if options.variants else []
    for variant in retrieval.variants:
        added[variant.word] = added.get(variant.word, 0) + options.variants * variant.weight
    return added


def _floor(fused: Run) -> float:
    return min(min(fused.values()), 0)


def _usage(retrieval: Retrieval, rows: Ints, vectors: Floats) -> Floats:
    """The query's words as these documents use them. A model knows little of a rare word, but its documents do."""
    own = vectors - retrieval.view.centre
    own[~vectors.any(axis=1)] = 0
    return similar.usage(*_terms(retrieval, rows), own, retrieval.subject)


def moved_queries(retrieval: Retrieval, runs: dict[str, Run], fused: Run, options: Feedback) -> dict[str, Any]:
    """Each leg's query, moved toward the first documents that pass the filter."""
    if not fused:
        return {}
    floor, dense = _floor(fused), "dense" in runs and options.dense
    if dense:
        retrieval.expect(list(islice(fused, 2 * options.documents)))
        pool = retrieval.view.rows(keys := list(islice(fused, _POOL)))
        vectors = _vectors(retrieval, pool)
        usage = options.usage * _usage(retrieval, pool, vectors)
        fits = np.einsum("ij,j->i", vectors, usage)
        lifts = _LIFT * (fused[keys[0]] - floor) * (fits - fits.min())
        fused = ranked(fused | {key: fused[key] + lift for key, lift in zip(keys, lifts.tolist(), strict=True)})
    if not (top := retrieval.first(fused, options.documents, text=True)):
        return {}
    rows = retrieval.view.rows(list(top))
    shares = similar.shares(np.array([fused[key] for key in top]), floor).astype(np.float32)
    moved: dict[str, Any] = {}
    if "bm25" in runs and options.terms and options.lexical:
        owners, (ids, weights) = _terms(retrieval, rows)
        terms = similar.heaviest(Sparse(ids, weights * shares[owners]), options.terms)
        moved["bm25"] = _lexical(retrieval, top.values(), terms, options)
    if "bm25" in runs and (pairs := _pairs(retrieval, options.pairs)):
        moved["bm25"] = moved.get("bm25", {}) | pairs
    if dense:
        toward = np.einsum("i,ij->j", shares, _vectors(retrieval, rows)) - _AWAY * vectors[:_CROWD].mean(axis=0)
        moved["dense"] = unit(unit(retrieval.queries["dense"]) + usage + options.dense * toward)
    if "sparse" in runs and options.dense:
        query = retrieval.queries["sparse"]
        owners, (ids, weights) = retrieval.view.weights("sparse", rows)
        added = similar.heaviest(Sparse(ids, weights * shares[owners]), _SPARSE_TERMS)
        scaled = options.dense * options.lexical * np.linalg.norm(query.weights) * unit(added.weights)
        both = Sparse(np.concatenate([query.ids, added.ids]), np.concatenate([query.weights, scaled]))
        moved["sparse"] = similar.heaviest(both, len(both.ids))
    return moved


def smoothed(retrieval: Retrieval, fused: Run, options: Smoothing) -> Run:
    if len(keys := list(islice(fused, options.top * _NEIGHBOURHOOD))) < 2:
        return fused
    retrieval.expect(keys[: 2 * (retrieval.request.offset + retrieval.request.size)])
    rows = retrieval.view.rows(keys)
    owners, terms = _terms(retrieval, rows)
    vectors: Floats = np.empty((len(rows), 0), np.float32)
    if "dense" in retrieval.queries:
        vectors = _vectors(retrieval, rows) * _DENSE_LIKENESS**0.5
        terms = Sparse(terms.ids, terms.weights * (1 - _DENSE_LIKENESS) ** 0.5)
    neighbours = similar.neighbours(similar.likeness(owners, terms, vectors, options.top), options.neighbours)
    scores = similar.smooth(np.array([fused[key] for key in keys]), neighbours, options.weight)
    if options.coverage and "bm25" in retrieval.request.legs:
        ids, idf = retrieval.subject
        worth = options.coverage * (fused[keys[0]] - _floor(fused)) * similar.rarity(idf, len(retrieval.view.alive))
        scores = scores + similar.coverage(owners, terms, Sparse(ids, worth), neighbours, retrieval.variants)
    return ranked(fused | dict(zip(keys, scores.tolist(), strict=False)))
