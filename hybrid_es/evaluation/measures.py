"""The measures: their names, and their values by `ir_measures`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import ir_measures
import numpy as np
from numpy.typing import NDArray

from hybrid_es.core.errors import InputError
from hybrid_es.evaluation.collection import Collection, Run
from hybrid_es.ranking.recipe import MAX_DEPTH

Scores = NDArray[np.float64]
"""One value for each query, in the collection's order."""

DEFAULT_MEASURES = ("nDCG@10", "nDCG-exp@10", "R@100", "MRR@10", "MAP@100", "P@10", "Judged@10")
_KINDS = ("nDCG", "nDCG-exp", "R", "MRR", "MAP", "P", "Success", "Judged")
_NAMES = {kind.lower(): kind for kind in _KINDS} | {
    "ndcg(dcg='exp-log2')": "nDCG-exp",
    "recall": "R",
    "precision": "P",
    "rr": "MRR",
    "ap": "MAP",
}
_MAX_EXPONENT = 16


@dataclass(frozen=True)
class Measure:
    """`least` is the lowest grade that counts as relevant, in the measures that know only relevant and not."""

    kind: str
    cutoff: int
    least: int = 1

    @classmethod
    def parse(cls, name: str) -> Measure:
        match = re.fullmatch(r"(.+?)(?:\(rel=([1-9]\d{0,4})\))?@(\d{1,5})", str(name).strip().lower().replace('"', "'"))
        kind = _NAMES.get(match[1]) if match else None
        if not match or not kind or not 1 <= int(match[3]) <= MAX_DEPTH or (match[2] and kind.startswith(("n", "J"))):
            raise InputError(
                f"{name!r:.60} is not a measure. Write one of {', '.join(_KINDS)} with a cut-off from 1 to "
                f"{MAX_DEPTH:,}, such as nDCG@10 or P(rel=2)@5."
            )
        return cls(kind, int(match[3]), int(match[2] or 1))

    def __str__(self) -> str:
        return f"{self.kind}{f'(rel={self.least})' if self.least != 1 else ''}@{self.cutoff}"

    def gain(self, grade: int) -> int:
        if self.kind == "nDCG":
            return max(grade, 0)
        if self.kind != "nDCG-exp":
            return int(grade >= self.least)
        if grade > _MAX_EXPONENT:
            raise InputError(f"{self} takes grades up to {_MAX_EXPONENT}, not {grade}. Use nDCG@{self.cutoff}.")
        return (1 << max(grade, 0)) - 1

    def _native(self) -> tuple[Any, Any]:
        """The provider is named, so that a figure never depends on what else is installed."""
        if self.kind == "Judged":
            return ir_measures.judged, ir_measures.Judged @ self.cutoff
        if self.kind == "MRR":  # trec_eval's has no cut-off, so `score` cuts the run
            return ir_measures.pytrec_eval, ir_measures.RR
        return ir_measures.pytrec_eval, getattr(ir_measures, self.kind.removesuffix("-exp")) @ self.cutoff

    def score(self, collection: Collection, run: Run) -> Scores:
        """Measures each ranking in its own order, whatever its scores. A query with no hits scores 0."""
        gains = {id: {doc: self.gain(g) for doc, g in grades.items()} for id, grades in collection.judgments.items()}
        cut = {
            id: {doc: -float(rank) for rank, doc in enumerate(islice(run[id], self.cutoff))}
            for id in gains
            if run.get(id)
        }
        provider, native = self._native()
        values = {metric.query_id: metric.value for metric in provider.iter_calc([native], gains, cut)}
        return np.array([values.get(id, 0.0) for id in gains], np.float64)

    def score_many(self, found: Scores, judged: Iterable[int]) -> Scores:
        """One query's value for many rankings at once. Each row of `found` holds the gains of a ranking's top hits."""
        ideal = np.array(sorted(filter(None, map(self.gain, judged)), reverse=True), np.float64)
        if not len(ideal):
            return np.zeros(len(found))
        ranks = np.arange(1, found.shape[1] + 1)
        match self.kind:
            case "nDCG" | "nDCG-exp":
                ideal = ideal[: self.cutoff]
                values = (found / np.log2(ranks + 1)).sum(1) / (ideal / np.log2(np.arange(len(ideal)) + 2)).sum()
            case "MRR":
                values = (found / ranks).max(1)
            case "MAP":
                values = (found * found.cumsum(1) / ranks).sum(1) / len(ideal)
            case "Success":
                values = found.max(1)
            case _:
                values = found.sum(1) / (len(ideal) if self.kind == "R" else self.cutoff)
        return np.asarray(values)


def objective(name: str) -> Measure:
    """A measure to maximise."""
    if (measure := Measure.parse(name)).kind == "Judged":
        raise InputError(f"{measure} says nothing of relevance. Choose a measure such as nDCG@10.")
    return measure


def choose_measures(names: Sequence[str] | None, collection: Collection) -> list[Measure]:
    """The default measures leave out exponential gain where the grades are too high for it."""
    if isinstance(names, str):
        raise InputError(f"measures is a list. For one, pass [{names!r}].")
    highest = max(max(grades.values()) for grades in collection.judgments.values())
    names = names or [name for name in DEFAULT_MEASURES if "exp" not in name or highest <= _MAX_EXPONENT]
    measures = list(dict.fromkeys(map(Measure.parse, names)))
    for measure in measures:
        measure.gain(highest)
    return measures
