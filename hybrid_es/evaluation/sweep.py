"""Scores hundreds of fusion settings on runs that were retrieved once.

For each query, all the settings are fused as one matrix. The arithmetic is that of `ranking.fusion`, step for step,
so that even the ties fall as they do in a search.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hybrid_es.evaluation.collection import Collection, Ranking, Run
from hybrid_es.evaluation.measures import Measure, Scores
from hybrid_es.ranking.fusion import NORMALISATIONS, RRF, Weighted
from hybrid_es.ranking.recipe import Recipe


def _weight(fusion: Any, leg: str, legs: int) -> float:
    if isinstance(fusion, RRF):
        return (fusion.weights or {}).get(leg, 1.0)
    return 1 / legs if fusion.weights is None else float(fusion.weights.get(leg, 0))


class Sweep:
    """The recipes fuse by `RRF` or `Weighted`. Their feedback and smoothing need the index, and are not applied."""

    def __init__(self, recipes: Sequence[Recipe], legs: Sequence[str]) -> None:
        self._legs = legs
        self._weights = np.array([[_weight(recipe.fusion, leg, len(legs)) for leg in legs] for recipe in recipes])
        self._k = np.array([getattr(recipe.fusion, "k", 0) for recipe in recipes], np.float64)
        groups: dict[tuple[int, str | None], list[int]] = {}
        for row, recipe in enumerate(recipes):
            norm = recipe.fusion.norm if isinstance(recipe.fusion, Weighted) else None
            groups.setdefault((recipe.depth, norm), []).append(row)
        self._groups = {key: np.array(rows) for key, rows in groups.items()}

    def fuse(self, rankings: Mapping[str, Ranking], raised: Sequence[str] = ()) -> tuple[list[str], Scores]:
        """The candidates in order of id, and a row of their scores for each recipe: -inf for one that it leaves out."""
        ids = sorted({id for ranking in (*rankings.values(), raised) for id in ranking})
        column = {id: place for place, id in enumerate(ids)}
        places = {leg: np.array([column[id] for id in rankings[leg]], np.intp) for leg in self._legs}
        fused = np.empty((len(self._weights), len(ids)))
        for (depth, norm), rows in self._groups.items():
            total, kept = np.zeros((len(rows), len(ids))), np.zeros((len(rows), len(ids)), bool)
            for leg, weights in zip(self._legs, self._weights[rows].T[:, :, None], strict=True):
                if not len(found := places[leg][:depth]):
                    continue
                if norm is None:
                    ranks = np.full(len(ids), np.inf)
                    ranks[found] = np.arange(1, len(found) + 1)
                    total += weights / (self._k[rows, None] + ranks)
                else:
                    scaled, absent = NORMALISATIONS[norm](list(islice(rankings[leg].values(), depth)))
                    values = np.full(len(ids), absent)
                    values[found] = scaled
                    total += weights * values
                kept[:, found] |= weights > 0
            fused[rows] = np.where(kept, total, -np.inf)
        if raised:
            _raise(fused, [column[id] for id in raised])
        return ids, fused

    def scores(
        self,
        collection: Collection,
        runs: Mapping[str, Run],
        measure: Measure,
        raised: Mapping[str, Sequence[str]] | None = None,
    ) -> Scores:
        """A row for each recipe and a column for each query. `raised` holds what identifiers put first."""
        scores = np.zeros((len(self._weights), len(collection)))
        for place, (query, grades) in enumerate(collection.judgments.items()):
            ids, fused = self.fuse({leg: runs[leg][query] for leg in self._legs}, (raised or {}).get(query, ()))
            gains = np.array([*(measure.gain(grades[id]) if id in grades else 0 for id in ids), 0], np.float64)
            if gains.any():
                scores[:, place] = measure.score_many(gains[top(fused, measure.cutoff)], grades.values())
        return scores


def _raise(fused: Scores, columns: list[int]) -> None:
    """As `ranking.identifiers.raise_holders` does for documents that hold one identifier each."""
    kept = np.isfinite(fused)
    low = np.nan_to_num(np.where(kept, fused, np.inf).min(1, keepdims=True), posinf=0.0)
    high = np.maximum(fused.max(1, keepdims=True), low)
    step = np.where(high > low, 2 * (high - low), np.where(high != 0, np.abs(high), 1.0))
    fused[:, columns] = np.maximum(fused[:, columns], low) + step


def top(fused: Scores, count: int) -> NDArray[np.intp]:
    """The columns of each row's best scores, with ties by column, and -1 after a row's last."""
    count = min(count, fused.shape[1])
    cut = np.maximum(np.partition(fused, -count, axis=1)[:, -count, None], np.finfo(np.float64).min)
    rows, columns = np.nonzero(fused >= cut)
    columns = columns[np.lexsort((-fused[rows, columns], rows))]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    best = np.full((len(fused), count), -1)
    best[rows[ranks < count], ranks[ranks < count]] = columns[ranks < count]
    return best
