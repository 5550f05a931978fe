"""How the first measure moves with RRF's k and with each leg's weight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hybrid_es.evaluation.collection import Collection, Run
from hybrid_es.evaluation.measures import Measure
from hybrid_es.evaluation.sweep import Sweep
from hybrid_es.ranking.fusion import RRF, Fusion, Weighted
from hybrid_es.ranking.recipe import Recipe

KS = (1, 5, 10, 20, 40, 60, 100, 200)
SHARES = tuple(tenths / 10 for tenths in range(11))


@dataclass(frozen=True)
class Curves:
    """The mean at each of RRF's `k`, and for a leg in `weights`, at each share of a min-max sum from 0 to 1."""

    k: dict[int, float]
    weights: dict[str, dict[float, float]]


def _sharing(legs: Sequence[str], leg: str, share: float) -> Weighted:
    return Weighted({other: share if other == leg else round((1 - share) / (len(legs) - 1), 6) for other in legs})


def trace(collection: Collection, runs: Mapping[str, Run], measure: Measure, depth: int) -> Curves:
    """Plain fusions of the legs' `runs`, as `search(fusion=...)` gives them."""
    legs = list(runs)
    varied = legs[1:] if len(legs) == 2 else legs  # of two legs, one's curve mirrors the other's
    fusions: list[Fusion] = [*map(RRF, KS), *(_sharing(legs, leg, share) for leg in varied for share in SHARES)]
    sweep = Sweep([Recipe(fusion, depth=depth) for fusion in fusions], legs)
    means = iter(sweep.scores(collection, runs, measure).mean(1).tolist())
    return Curves({k: next(means) for k in KS}, {leg: {share: next(means) for share in SHARES} for leg in varied})
