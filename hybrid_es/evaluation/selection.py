"""Chooses among candidates without being fooled by the queries that it chose on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hybrid_es.core.errors import InputError
from hybrid_es.evaluation.collection import Collection
from hybrid_es.evaluation.measures import Scores
from hybrid_es.evaluation.significance import Difference, paired

FOLDS = 5
LEAST_GAIN = 0.002
_LEAST_QUERIES = 2

Measured = Callable[[int, Collection], Scores]
"""The scores of the candidate with this number, on these queries."""


@dataclass(frozen=True)
class Choice:
    """`best` is the candidate with the highest mean. The rest is measured on queries that took no part in choosing."""

    best: int
    how: str
    before: float
    after: float
    gain: Difference

    @property
    def improved(self) -> bool:
        return self.best != 0 and self.gain.verdict == "better" and self.gain.mean >= LEAST_GAIN


def training_queries(collection: Collection, held_out: Collection | None) -> Collection:
    """Leaves out any query that is also held out, which would flatter the gain."""
    taken = {(id, query.text) for id, query in held_out.queries.items()} if held_out else set()
    ids = [id for id, query in collection.queries.items() if (id, query.text) not in taken]
    if len(ids) < _LEAST_QUERIES:
        raise InputError(
            f"Tuning needs at least {_LEAST_QUERIES} judged queries that are not held out, and {collection.name} has "
            f"{len(ids)}. It takes fifty or more to show a typical gain."
        )
    return collection.only(ids)


def _folds(scores: Scores) -> dict[int, list[int]]:
    """For each candidate that some fold chose, the queries that it had not seen."""
    unseen: dict[int, list[int]] = {}
    for fold in np.array_split(np.random.default_rng(0).permutation(scores.shape[1]), min(FOLDS, scores.shape[1])):
        unseen.setdefault(int(np.delete(scores, fold, axis=1).mean(1).argmax()), []).extend(fold.tolist())
    return unseen


def choose(scores: Sequence[Scores], collection: Collection, held_out: Collection | None, measured: Measured) -> Choice:
    """`scores` has a row for each candidate, the current one first, which wins a tie.

    With nothing held out, it is the whole act of choosing that is cross-validated.
    """
    matrix = np.array(scores)
    best = int(matrix.mean(1).argmax())
    if held_out:
        how, before = f"held out in {held_out.name}", measured(0, held_out)
        after = measured(best, held_out) if best else before
    else:
        how, before, after = "cross-validated", matrix[0], matrix[0].copy()
        ids = list(collection.queries)
        for candidate, places in _folds(matrix).items():
            if candidate:
                after[sorted(places)] = measured(candidate, collection.only(ids[place] for place in places))
    return Choice(
        best, f"{len(before):,} queries, {how}", float(before.mean()), float(after.mean()), paired(after, before)
    )
