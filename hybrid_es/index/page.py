"""From the final order to a results page: collapsing, facets, the page's hits, highlights and passages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

from hybrid_es.core.documents import Document, field_text, pick, split_key, values_at
from hybrid_es.core.results import Hit, LegHit, SearchResult
from hybrid_es.engines.base import Run
from hybrid_es.index.reading import passages
from hybrid_es.index.retrieval import Retrieval
from hybrid_es.ranking.snippets import highlight

_FACET_VALUES = 100


def _values(document: Document, field: str) -> list[Any]:
    found = values_at(document, field) or values_at(document, field.removesuffix(".keyword"))
    return list(dict.fromkeys(value for value in found if value is not None))


def _grouped(retrieval: Retrieval, keys: list[str]) -> tuple[list[str], dict[str, list[tuple[Any, int]]]]:
    """Collapses, and counts facets over every candidate that is left: the documents that paging can reach."""
    request = retrieval.request
    fields = [*request.facets, *filter(None, [request.collapse])]
    found = retrieval.fetch(keys, [*fields, *(field.removesuffix(".keyword") for field in fields)])
    groups: dict[object, str] = {}
    for key in (key for key in keys if key in found):
        groups.setdefault(tuple(_values(found[key], request.collapse) if request.collapse else ()) or key, key)
    keys = list(groups.values())
    counts = {field: Counter(value for key in keys for value in _values(found[key], field)) for field in request.facets}
    order = {field: sorted(c.items(), key=lambda pair: (-pair[1], str(pair[0]))) for field, c in counts.items()}
    return keys, {field: pairs[:_FACET_VALUES] for field, pairs in order.items()}


def _highlights(retrieval: Retrieval, document: Document) -> dict[str, list[str]]:
    texts = {field: field_text(document, field) for field in retrieval.settings.read_fields}
    marked = {field: highlight(text, retrieval.matches(text)) for field, text in texts.items()}
    return {field: fragments for field, fragments in marked.items() if fragments}


def page(
    retrieval: Retrieval, scores: Run, runs: dict[str, Run], raised: Mapping[str, str], judged: Mapping[str, float]
) -> SearchResult:
    request = retrieval.request
    keys = [key for key, score in scores.items() if score >= request.min_score]
    facets: dict[str, list[tuple[Any, int]]] = {}
    if request.facets or request.collapse:
        keys, facets = _grouped(retrieval, keys)
    # The pages before this one are fetched too: a document that has just gone must not shift this page back.
    documents = dict(islice(retrieval.first(keys, request.offset + request.size).items(), request.offset, None))
    found = passages(retrieval, documents) if request.passages or request.highlight else []
    best = dict(reversed(found))
    ranks = {leg: dict(zip(run, range(1, len(run) + 1), strict=True)) for leg, run in runs.items()}
    hits = []
    for key, document in documents.items():
        id, routing, index = split_key(key)
        hits.append(
            Hit(
                id,
                scores[key],
                document if request.fields is None else pick(document, request.fields),
                {leg: LegHit(ranks[leg][key], run[key]) for leg, run in runs.items() if key in run},
                raised.get(key),
                judged.get(key),
                _highlights(retrieval, document) if request.highlight else None,
                best.get(key),
                index or None,
                routing or None,
            )
        )
    return SearchResult(
        hits, dict(retrieval.degraded), {}, facets, [passage for _, passage in found[: request.passages]]
    )
