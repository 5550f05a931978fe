"""Offline evaluation and tuning, through the same search as production."""

from hybrid_es.evaluation.collection import Collection, Query
from hybrid_es.evaluation.comparing import Comparison, compare
from hybrid_es.evaluation.evaluating import evaluate
from hybrid_es.evaluation.gate import GateError
from hybrid_es.evaluation.lexical import Bm25Tuning, tune_bm25
from hybrid_es.evaluation.loading import load
from hybrid_es.evaluation.results import Evaluation
from hybrid_es.evaluation.tuning import Tuning, tune

__all__ = [
    "Bm25Tuning",
    "Collection",
    "Comparison",
    "Evaluation",
    "GateError",
    "Query",
    "Tuning",
    "compare",
    "evaluate",
    "load",
    "tune",
    "tune_bm25",
]
