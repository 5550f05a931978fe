"""Passages: which part of a document answers the query."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hybrid_es.core.documents import Document, field_text, id_of, text_of
from hybrid_es.core.encoding import term_ids
from hybrid_es.core.results import Passage
from hybrid_es.engines.base import ranked
from hybrid_es.index.retrieval import Retrieval
from hybrid_es.ranking.fusion import Weighted
from hybrid_es.ranking.snippets import plain_spans

_READ = 1100  # characters that a reranker is given; twice as many ranked no better
_LONGEST_PASSAGE = 2200


class _Span(NamedTuple):
    key: str
    start: int
    end: int
    score: float


def _covering(text: str, windows: list[tuple[int, int, float | None]]) -> list[tuple[int, int, float | None]]:
    """A text's scored windows. One that was not cut into any is cut here, and its parts share its one score."""
    _, end, score = windows[0] if windows else (0, 0, None)
    if len(windows) > 1 or 0 < len(text) == end <= _LONGEST_PASSAGE:
        return windows
    return [(*span, score) for span in plain_spans(text)]


def _fields(retrieval: Retrieval, document: Document) -> Iterator[tuple[str, str, int]]:
    """Each encoded field with its text, and where that starts in the text of them all."""
    offset = 0
    for field in retrieval.settings.embedded_fields:
        if text := field_text(document, field):
            yield field, text, offset
            offset += len(text) + 1


def _matches(retrieval: Retrieval, document: Document) -> list[tuple[int, str]]:
    fields = _fields(retrieval, document)
    return [(offset + start, term) for _, text, offset in fields for term, start, _ in retrieval.matches(text)]


def _terms_between(matches: list[tuple[int, str]], start: int, end: int) -> set[str]:
    return {term for _, term in matches[bisect_left(matches, (start,)) : bisect_left(matches, (end,))]}


def _scored_spans(retrieval: Retrieval, documents: dict[str, Document]) -> list[_Span]:
    """Every window of these documents, best first, by its vector and by the query's words in it."""
    settings, view, keys = retrieval.settings, retrieval.view, list(documents)
    texts = {key: text_of(document, settings.embedded_fields) for key, document in documents.items()}
    windows: dict[str, list[tuple[int, int, float | None]]] = {key: [] for key in keys}
    if (query := retrieval.queries.get("dense")) is not None:
        owners, vectors, bounds = view.windows(view.rows(keys), len(query))
        scores = np.einsum("ij,j->i", vectors, query).tolist()
        for owner, (start, end), score in zip(owners.tolist(), bounds.tolist(), scores, strict=True):
            windows[keys[owner]].append((start, end, score))
    every = [(key, *span) for key in keys for span in _covering(texts[key], windows[key])]
    spans = [span[:3] for span in every]
    dense = {str(number): span[3] for number, span in enumerate(every) if span[3] is not None}
    asked = retrieval.terms
    idf = dict(zip(asked, view.idf(term_ids(asked)).tolist(), strict=True))
    matches = {key: _matches(retrieval, document) for key, document in documents.items()}
    found = (_terms_between(matches[key], start, end) for key, start, end in spans)
    words = {str(number): sum(idf[term] for term in sorted(terms)) for number, terms in enumerate(found)}
    rank = {key: 1 / place for place, key in enumerate(keys, 2)}
    runs = {"dense": dense, "words": words, "hit": {str(number): rank[span[0]] for number, span in enumerate(spans)}}
    fused = ranked(Weighted({"dense": 0.45, "words": 0.3, "hit": 0.25}).fuse(runs))
    return [_Span(*spans[int(number)], score) for number, score in fused.items()]


def _passage(retrieval: Retrieval, span: _Span, document: Document) -> Passage | None:
    """The span's part in the field that holds most of it."""
    parts = []
    for field, text, offset in _fields(retrieval, document):
        start, end = max(span.start - offset, 0), min(span.end - offset, len(text))
        parts.append(Passage(id_of(span.key), field, start, end, text[start:end], span.score))
    return max((part for part in parts if part.start < part.end), key=lambda part: len(part.text), default=None)


def passages(retrieval: Retrieval, documents: dict[str, Document]) -> list[tuple[str, Passage]]:
    """All the passages of these documents, best first, each with its document's key."""
    spans = _scored_spans(retrieval, documents)
    return [(span.key, passage) for span in spans if (passage := _passage(retrieval, span, documents[span.key]))]


def texts_to_judge(retrieval: Retrieval, documents: dict[str, Document]) -> list[str]:
    """For a reranker: each document whole, or a long one's heading and best passage."""
    texts = {key: retrieval.generation.encoders.text(document) for key, document in documents.items()}
    long = {key: documents[key] for key, text in texts.items() if len(text.text) > _READ}
    best = {span.key: span for span in reversed(_scored_spans(retrieval, long))} if long else {}
    judged = []
    for key, (_, text, heading) in texts.items():
        start, end = best[key][1:3] if key in best else (0, 0)
        title = text[:heading] + " " if heading <= min(start, _READ // 4) else ""
        judged.append(title.lstrip() + text[start : max(end, start + _READ)])
    return judged
