"""Hybrid search for Elasticsearch: BM25, dense and sparse legs, fused client-side."""

from hybrid_es.core.errors import (
    AccessError,
    AddError,
    AddReport,
    DeadlineError,
    DegradedError,
    EngineError,
    FormatError,
    HybridError,
    IndexExistsError,
    IndexNotFoundError,
    InputError,
    ModelError,
    ReadOnlyError,
)
from hybrid_es.core.results import Hit, Passage, SearchResult
from hybrid_es.encoders.protocols import DenseEncoder, Reranker, SparseEncoder
from hybrid_es.index.handle import HybridIndex
from hybrid_es.ranking.fusion import RRF, Fusion, Weighted
from hybrid_es.ranking.recipe import Feedback, Recipe, Smoothing

__all__ = [
    "RRF",
    "AccessError",
    "AddError",
    "AddReport",
    "DeadlineError",
    "DegradedError",
    "DenseEncoder",
    "EngineError",
    "Feedback",
    "FormatError",
    "Fusion",
    "Hit",
    "HybridError",
    "HybridIndex",
    "IndexExistsError",
    "IndexNotFoundError",
    "InputError",
    "ModelError",
    "Passage",
    "ReadOnlyError",
    "Recipe",
    "Reranker",
    "SearchResult",
    "Smoothing",
    "SparseEncoder",
    "Weighted",
]
