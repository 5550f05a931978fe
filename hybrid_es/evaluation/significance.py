"""How far a mean over queries can be trusted: intervals, paired tests, and the correction for making many."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from hybrid_es.evaluation.measures import Scores

ALPHA = 0.05
_TIE = 1e-12


def _standard_error(values: Scores) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def interval(values: Scores, lowest: float = 0.0) -> tuple[float, float]:
    """Student's 95% interval for the mean, kept within what a measure can be. One query bounds nothing."""
    if len(values) < 2:
        return lowest, 1.0
    mean, margin = float(values.mean()), float(stdtrit(len(values) - 1, 1 - ALPHA / 2)) * _standard_error(values)
    return max(mean - margin, lowest), min(mean + margin, 1.0)


@dataclass(frozen=True)
class Difference:
    """One system less another, on the same queries. `low` and `high` bound the mean at 95%; `p` is two-sided."""

    mean: float
    low: float
    high: float
    p: float
    wins: int
    losses: int

    @property
    def verdict(self) -> str:
        return "within noise" if self.p >= ALPHA else "better" if self.mean > 0 else "worse"


def paired(scores: Scores, reference: Scores) -> Difference:
    """The paired t-test. Its p is never below the chance that every query that differs would lean the same way."""
    gaps = np.where(np.abs(scores - reference) > _TIE, scores - reference, 0.0)
    wins, losses, mean = int((gaps > 0).sum()), int((gaps < 0).sum()), float(gaps.mean())
    error = _standard_error(gaps) if len(gaps) > 1 else 0.0
    p = 2 * float(stdtr(len(gaps) - 1, -abs(mean) / error)) if error else 0.0
    return Difference(mean, *interval(gaps, -1.0), min(max(p, 2.0 ** (1 - wins - losses)), 1.0), wins, losses)


def holm(differences: Mapping[str, Difference]) -> dict[str, Difference]:
    """Raises each p so that the chance of any false finding among them all is at most `ALPHA`."""
    corrected, highest = {}, 0.0
    for place, name in enumerate(sorted(differences, key=lambda name: differences[name].p)):
        highest = corrected[name] = max(highest, min(differences[name].p * (len(differences) - place), 1.0))
    return {name: replace(difference, p=corrected[name]) for name, difference in differences.items()}
