"""`tune_bm25`: k1, b and field boosts, each tried on a scratch copy."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Unpack

import numpy as np

from hybrid_es.core.documents import values_at
from hybrid_es.core.errors import InputError
from hybrid_es.core.settings import Settings
from hybrid_es.engines.base import ranked
from hybrid_es.evaluation import scratch
from hybrid_es.evaluation.collection import Collection, Run
from hybrid_es.evaluation.coverage import cover
from hybrid_es.evaluation.measures import Scores, objective
from hybrid_es.evaluation.running import Runner
from hybrid_es.evaluation.selection import choose, training_queries
from hybrid_es.evaluation.tuning import Trial
from hybrid_es.index.handle import HybridIndex, Progress
from hybrid_es.index.options import Connection

K1 = (0.9, 1.2, 1.8)
B = (0.4, 0.75)


@dataclass(frozen=True, repr=False, kw_only=True)
class Bm25Tuning(Trial):
    candidates: Sequence[Mapping[str, Any]]

    @property
    def options(self) -> dict[str, Any]:
        """What to change, for `index.reindex(**options)`. Empty unless `improved`."""
        return {name: value for name, value in self.candidates[self._kept].items() if value != self.candidates[0][name]}

    @property
    def flags(self) -> str:
        """`options`, for `hybrid-es reindex`."""
        return _flags(self.options)

    def to_dict(self) -> dict[str, Any]:
        return {"options": self.options, **super().to_dict()}


def _flags(options: Mapping[str, Any]) -> str:
    values = {name: ",".join(v) if isinstance(v, tuple) else f"{v:g}" for name, v in options.items()}
    return " ".join(f"--{name.replace('_', '-')} {shlex.quote(value)}" for name, value in values.items())


def _doubled(settings: Settings) -> list[tuple[str, ...]]:
    """The current boosts, and then each field's doubled in turn."""
    boosts = settings.boosts
    varied = [
        tuple(
            f"{f}^{2 * boosts[f]:g}" if f == heavy else spec
            for f, spec in zip(boosts, settings.text_fields, strict=False)
        )
        for heavy in boosts
    ]
    return [tuple(settings.text_fields), *(varied if len(boosts) > 1 else ())]


def _grid(
    settings: Settings, on_server: bool, k1: Sequence[float], b: Sequence[float], text_fields: Sequence[Sequence[str]]
) -> list[dict[str, Any]]:
    if not on_server and (k1 or b):
        raise InputError("The embedded engine's k1 and b are fixed. To try others, give a server for the scratch copy.")
    if settings.bm25_query and (text_fields or settings.attached or not on_server):
        raise InputError("With a bm25_query, only k1 and b can be tried, on a server, and not for an attached index.")
    current = (settings.k1, settings.b, tuple(settings.text_fields))
    fields = [replace(settings, text_fields=names).text_fields for names in text_fields]
    fields = fields or ([current[2]] if settings.bm25_query else list(_doubled(settings)))
    points = product(k1 or K1, b or B, fields) if on_server else product(current[:1], current[1:2], fields)
    grid: list[dict[str, Any]] = [{"k1": k, "b": b, "text_fields": f} for k, b, f in dict.fromkeys([current, *points])]
    if len(grid) < 2:
        raise InputError("There is nothing to try but the current settings. Give other values for k1, b or the fields.")
    for options in grid:
        replace(settings, **options)  # refuses a bad value before anything is copied
    return grid


def _check_fields(index: HybridIndex, grid: list[dict[str, Any]]) -> None:
    """A subfield or a typing mistake would be empty in the copy, and every boost of it would score alike."""
    unseen = {spec.partition("^")[0] for options in grid for spec in options["text_fields"]}
    if not index.settings.attached:
        unseen -= index.settings.boosts.keys()
    for document in scratch.documents(index):
        if not (unseen := {field for field in unseen if not values_at(document, field)}):
            return
    raise InputError(
        f'No document of "{index.name}" has the field {min(unseen, default="")!r}, so a copy cannot search it.'
    )


def tune_bm25(
    index: HybridIndex,
    collection: Collection,
    *,
    k1: Sequence[float] = (),
    b: Sequence[float] = (),
    text_fields: Sequence[Sequence[str]] = (),
    held_out: Collection | None = None,
    measure: str = "nDCG@10",
    progress: Progress | None = None,
    url: str | None = None,
    **connection: Unpack[Connection],
) -> Bm25Tuning:
    """Tries each combination on a copy of the documents, fused with the index's other legs by its own fusion.

    `index` is only read. The copies are made on the server that is given, or else embedded, where only the boosts can
    change. Nothing is encoded.
    """
    goal, recipe = objective(measure), index.recipe
    grid = _grid(index.settings, bool(url or connection), k1, b, text_fields)
    scratch.check_copyable(index, collection, held_out)
    _check_fields(index, grid)
    collection = training_queries(collection, held_out)
    coverage, parts = cover(index, collection), [collection, *filter(None, [held_out])]

    def run(searched: HybridIndex, part: Collection, leg: str) -> Run:
        return Runner(searched, part, progress).run({"legs": [leg]}, max(recipe.depth, goal.cutoff))

    others = {part: {leg: run(index, part, leg) for leg in index.settings.legs[1:]} for part in parts}

    def fused(copy: HybridIndex, part: Collection) -> dict[str, float]:
        runs = {"bm25": run(copy, part, "bm25"), **others[part]}
        order = {id: ranked(recipe.fusion.fuse({leg: runs[leg][id] for leg in runs})) for id in part.queries}
        return dict(zip(part.queries, goal.score(part, order).tolist(), strict=True))

    scores: list[dict[Collection, dict[str, float]]] = []
    for options in grid:
        with scratch.scratch(index, url, connection, dense=None, **options) as (copy, _):
            copy.add(scratch.documents(index))
            scores.append({part: fused(copy, part) for part in parts})

    def measured(candidate: int, queries: Collection) -> Scores:
        known = scores[candidate][queries if queries is held_out else collection]
        return np.array([known[id] for id in queries.queries])

    rows = [measured(candidate, collection) for candidate in range(len(grid))]
    return Bm25Tuning(
        measure=str(goal),
        collection=collection.name,
        coverage=coverage,
        labels=list(map(_flags, grid)),
        means=[float(row.mean()) for row in rows],
        choice=choose(rows, collection, held_out, measured),
        candidates=grid,
    )
