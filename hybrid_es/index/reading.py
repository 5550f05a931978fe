"""Passages: which part of a document answers the query."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hybrid_es.core.analysis import analyzer
from hybrid_es.core.documents import Document, field_text, id_of, text_of
from hybrid_es.core.encoding import term_id
from hybrid_es.core.results import Passage
from hybrid_es.engines.base import ranked
from hybrid_es.index.retrieval import Retrieval
from hybrid_es.ranking.fusion import Weighted
from hybrid_es.ranking.snippets import plain_spans

_READ_WHOLE = 2200  # characters that a cross-encoder of 512 tokens can about hold


class _Span(NamedTuple):
    key: str
    start: int
    end: int
    score: float


def _scored_spans(retrieval: Retrieval, documents: dict[str, Document]) -> list[_Span]:
    """Every window of these documents, best first, by its vector and by the query's words in it."""
    settings, view, keys = retrieval.settings, retrieval.view, list(documents)
    texts = {key: text_of(document, settings.embedded_fields) for key, document in documents.items()}
    spans: list[tuple[str, int, int]] = []
    dense: dict[str, float] = {}
    if (query := retrieval.queries.get("dense")) is not None:
        owners, vectors, bounds = view.windows(view.rows(keys), len(query))
        spans = [
            (keys[owner], start, end) for owner, (start, end) in zip(owners.tolist(), bounds.tolist(), strict=True)
        ]
        dense = {str(number): score for number, score in enumerate(np.einsum("ij,j->i", vectors, query).tolist())}
    windowed = {key for key, _, _ in spans}
    spans += [(key, *span) for key in keys if key not in windowed for span in plain_spans(texts[key])]
    analyse = analyzer(settings.language)
    asked = list(set(analyse.terms(retrieval.query)))
    idf = dict(zip(asked, view.idf(np.array(list(map(term_id, asked)), np.int64)).tolist(), strict=True))
    found = (idf.keys() & analyse.terms(texts[key][start:end]) for key, start, end in spans)
    words = {str(number): sum(idf[term] for term in sorted(terms)) for number, terms in enumerate(found)}
    rank = {key: 1 / place for place, key in enumerate(keys, 2)}
    runs = {"dense": dense, "words": words, "hit": {str(number): rank[span[0]] for number, span in enumerate(spans)}}
    fused = ranked(Weighted({"dense": 0.45, "words": 0.3, "hit": 0.25}).fuse(runs))
    return [_Span(*spans[int(number)], score) for number, score in fused.items()]


def _passage(retrieval: Retrieval, span: _Span, document: Document) -> Passage | None:
    """The span's part in the field that holds most of it."""
    parts, offset = [], 0
    for field in retrieval.settings.embedded_fields:
        if text := field_text(document, field):
            start, end = max(span.start - offset, 0), min(span.end - offset, len(text))
            parts.append(Passage(id_of(span.key), field, start, end, text[start:end], span.score))
            offset += len(text) + 1
    return max((part for part in parts if part.start < part.end), key=lambda part: len(part.text), default=None)


def passages(retrieval: Retrieval, documents: dict[str, Document]) -> list[tuple[str, Passage]]:
    """All the passages of these documents, best first, each with its document's key."""
    spans = _scored_spans(retrieval, documents)
    return [(span.key, passage) for span in spans if (passage := _passage(retrieval, span, documents[span.key]))]


def texts_to_judge(retrieval: Retrieval, documents: dict[str, Document]) -> list[str]:
    """For a reranker: each document whole, or a long one's heading and best passage."""
    texts = {key: retrieval.generation.encoders.text(document) for key, document in documents.items()}
    long = {key: documents[key] for key, text in texts.items() if len(text.text) > _READ_WHOLE}
    best = {span.key: span for span in reversed(_scored_spans(retrieval, long))} if long else {}
    judged = []
    for key, (_, text, heading) in texts.items():
        start = best[key].start if key in best else 0
        title = text[:heading] + " " if heading <= min(start, _READ_WHOLE // 8) else ""
        judged.append(title.lstrip() + text[start : start + _READ_WHOLE] if key in best else text)
    return judged
