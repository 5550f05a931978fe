"""Legs whose home is the server: their mapping, their part of a document, and their queries. Pure functions.

Elasticsearch and OpenSearch spell kNN differently, so `opensearch` says which is meant.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hybrid_es.core.documents import RESERVED
from hybrid_es.core.encoding import Floats, Sparse, sparse_of, vectors_of
from hybrid_es.core.filters import Filter
from hybrid_es.core.settings import Settings

WINDOWS, SPARSE = f"{RESERVED}.windows", f"{RESERVED}.sparse"
VECTOR = f"{WINDOWS}.vector"
_MOST_TERMS = 512


def is_served(leg: str, settings: Settings) -> bool:
    return leg in settings.legs and leg not in settings.local_legs


def vector_field(width: int, opensearch: bool) -> dict[str, Any]:
    if opensearch:
        method = {"name": "hnsw", "engine": "lucene", "space_type": "innerproduct"}
        return {"type": "knn_vector", "dimension": width, "method": method}
    unquantised = {"type": "hnsw"}
    return {"type": "dense_vector", "dims": width, "similarity": "max_inner_product", "index_options": unquantised}


def mapping(settings: Settings, opensearch: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"sparse": {"type": "rank_features"}} if is_served("sparse", settings) else {}
    if settings.dense and settings.dense.width and is_served("dense", settings):
        fields["windows"] = {"type": "nested", "properties": {"vector": vector_field(settings.dense.width, opensearch)}}
    return fields


def fields(settings: Settings, encoding: bytes) -> dict[str, Any]:
    """Each is a list, so that a partial update replaces it instead of merging into it."""
    served: dict[str, Any] = {}
    if is_served("sparse", settings):
        ids, weights = sparse_of(encoding)
        served["sparse"] = [dict(zip(map(str, ids.tolist()), weights.astype(float).round(5).tolist(), strict=True))]
    if is_served("dense", settings):
        served["windows"] = [{"vector": vector} for vector in vectors_of(encoding).astype(float).round(5).tolist()]
    return served


def dot_product(query: Sparse) -> dict[str, Any]:
    heaviest = np.argsort(-query.weights, kind="stable")[:_MOST_TERMS]
    pairs = zip(query.ids[heaviest].tolist(), query.weights[heaviest].tolist(), strict=True)
    clauses = [{"rank_feature": {"field": f"{SPARSE}.{id}", "linear": {}, "boost": weight}} for id, weight in pairs]
    return {"bool": {"should": clauses}} if clauses else {"match_none": {}}


def knn(query: Floats, size: int, filter: Filter | None, opensearch: bool) -> dict[str, Any]:
    """The filter goes inside, so that it holds before the top is cut."""
    wanted, within = min(max(2 * size, 100), 10_000), {"filter": filter} if filter else {}
    asked = (
        {VECTOR: {"vector": query.tolist(), "k": wanted, **within}}
        if opensearch
        else {"field": VECTOR, "query_vector": query.tolist(), "num_candidates": wanted, **within}
    )
    return {"nested": {"path": WINDOWS, "query": {"knn": asked}, "score_mode": "max"}}


def knn_to_dot(score: float) -> float:
    """Undoes Lucene's way of keeping a score positive."""
    return score - 1 if score >= 1 else 1 - 1 / score
