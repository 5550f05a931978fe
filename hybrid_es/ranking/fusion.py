"""Fusion: one score for each document, from the scores of any number of legs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Protocol

from hybrid_es.core.errors import InputError

Runs = Mapping[str, Mapping[str, float]]
"""For each leg, its documents with their scores, best first."""


class Fusion(Protocol):
    def fuse(self, runs: Runs) -> Mapping[str, float]:
        """A score for each document to keep; higher is better. The order does not matter."""


def _check_weights(weights: Mapping[str, float] | None) -> None:
    if weights is None:
        return
    valid = isinstance(weights, Mapping) and all(isinstance(w, Real) and 0 <= w < math.inf for w in weights.values())
    if not valid or not weights:
        raise InputError(f'Weights look like {{"bm25": 0.4, "dense": 0.6}}, with none below 0, not {weights!r}.')


@dataclass(frozen=True)
class RRF:
    """Reciprocal rank fusion: the sum of weight / (k + rank). A leg that `weights` does not name weighs 1."""

    k: float = 60
    weights: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.k, Real) or not 0 <= self.k < math.inf:
            raise InputError(f"RRF's k must be a number from 0 up, not {self.k!r}.")
        _check_weights(self.weights)

    def fuse(self, runs: Runs) -> dict[str, float]:
        fused: dict[str, float] = {}
        for leg, run in runs.items():
            weight = (self.weights or {}).get(leg, 1.0)
            for rank, key in enumerate(run if weight else (), 1):
                fused[key] = fused.get(key, 0.0) + weight / (self.k + rank)
        return fused


def min_max(scores: Sequence[float]) -> tuple[list[float], float]:
    low, spread = min(scores), max(scores) - min(scores)
    return [(score - low) / spread if spread else 1.0 for score in scores], 0.0


def z_score(scores: Sequence[float]) -> tuple[list[float], float]:
    if min(scores) == max(scores):
        return [0.0] * len(scores), -1.0
    mean = math.fsum(scores) / len(scores)
    deviation = math.hypot(*(score - mean for score in scores)) / math.sqrt(len(scores)) or 1.0
    scaled = [(score - mean) / deviation for score in scores]
    return scaled, min(scaled)


def distribution(scores: Sequence[float]) -> tuple[list[float], float]:
    """Three deviations below the mean become 0, and three above become 1."""
    return [max(0.5 + z / 6, 0.0) for z in z_score(scores)[0]], 0.0


NORMALISATIONS: dict[str, Callable[[Sequence[float]], tuple[list[float], float]]] = {
    "min-max": min_max,
    "z-score": z_score,
    "distribution": distribution,
}
"""Each gives the scaled scores, and the score of a document that the leg did not find: never more than its last."""


@dataclass(frozen=True)
class Weighted:
    """The weighted sum of each leg's normalised scores. A leg that `weights` does not name is left out.

    With no weights, the legs share 1 equally. A lone hit or equal scores become 1 under "min-max", 0 under "z-score"
    and 0.5 under "distribution".
    """

    weights: Mapping[str, float] | None = None
    _: KW_ONLY
    norm: str = "min-max"

    def __post_init__(self) -> None:
        if not isinstance(self.norm, str) or self.norm not in NORMALISATIONS:
            raise InputError(f"Unknown norm {self.norm!r}. Choose from: {', '.join(NORMALISATIONS)}.")
        _check_weights(self.weights)

    def fuse(self, runs: Runs) -> dict[str, float]:
        weights = {leg: 1 / len(runs) if self.weights is None else self.weights.get(leg, 0) for leg in runs}
        used = {leg: run for leg, run in runs.items() if run and weights[leg]}
        fused = dict.fromkeys((key for run in used.values() for key in run), 0.0)
        for leg, run in used.items():
            scaled, absent = NORMALISATIONS[self.norm](list(run.values()))
            found, weight = dict(zip(run, scaled, strict=True)), weights[leg]
            for key in fused if absent else found:
                fused[key] += weight * found.get(key, absent)
        return fused
