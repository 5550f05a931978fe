"""`evaluate`: each leg, the default search, other ways to search and outside runs, on one collection."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hybrid_es.core.errors import InputError
from hybrid_es.evaluation import trec
from hybrid_es.evaluation.collection import Collection, Run
from hybrid_es.evaluation.coverage import cover, texts
from hybrid_es.evaluation.curves import trace
from hybrid_es.evaluation.measures import Measure, Scores, choose_measures
from hybrid_es.evaluation.report import SHOWN
from hybrid_es.evaluation.results import Evaluation
from hybrid_es.evaluation.running import Runner
from hybrid_es.index.handle import HybridIndex, Progress
from hybrid_es.index.options import Folder, SearchOptions

HYBRID = "hybrid"
TIMED = 50
_EXCERPT = 140


def score_all(
    collection: Collection, runs: Mapping[str, Run], measures: Sequence[Measure]
) -> dict[str, dict[str, Scores]]:
    return {name: {str(m): m.score(collection, run) for m in measures} for name, run in runs.items()}


def with_excerpts(evaluation: Evaluation, index: HybridIndex) -> Evaluation:
    """Fetches the few documents that the report shows, so that it can be written after the index is closed."""
    ids = (
        id
        for system in evaluation.differences
        for queries in evaluation.extremes(system)
        for query in queries
        for name in (system, evaluation.against)
        for id in islice(evaluation.runs[name].get(query, ()), SHOWN)
    )
    return replace(evaluation, excerpts=texts(index, ids, _EXCERPT))


def _outside(run: Folder | Run, collection: Collection) -> Run:
    read = trec.read_run(Path(run), collection) if isinstance(run, str | os.PathLike) else run
    if not read.keys() & collection.queries.keys():
        raise InputError(
            f"The run {f'{run} ' if read is not run else ''}has none of the judged queries. Its ids start "
            f"{list(read)[:3]}, and theirs {list(collection.queries)[:3]}."
        )
    return {
        id: {doc: score for doc, score in trec.in_order(read.get(id, {})).items() if doc not in query.exclude}
        for id, query in collection.queries.items()
    }


def evaluate(
    index: HybridIndex,
    collection: Collection,
    *,
    systems: Mapping[str, SearchOptions] | None = None,
    runs: Mapping[str, Folder | Run] | None = None,
    measures: Sequence[str] | None = None,
    against: str = HYBRID,
    timed: int = TIMED,
    progress: Progress | None = None,
) -> Evaluation:
    """Scores each leg, and "hybrid", which is what `search` gives with default options.

    `systems` names further search options to score, and `runs` TREC run files or {query: {document: score}} from
    elsewhere. Latency is taken on `timed` of the queries. A degraded search raises `DegradedError`.
    """
    chosen, legs = choose_measures(measures, collection), index.settings.legs
    names = [*legs, HYBRID, *(systems or ()), *(runs or ())]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two systems are named {repeated[0]!r}. Rename one.")
    if against not in names:
        raise InputError(f"There is no system {against!r} to compare against. Choose from: {', '.join(names)}.")
    searches: dict[str, SearchOptions] = {**{leg: {"legs": [leg]} for leg in legs}, HYBRID: {}, **(systems or {})}
    runner, depth = Runner(index, collection, progress), index.recipe.depth
    for options in searches.values():  # a mistake in the last system is found before the first is run
        runner.check(options)
    outside = {name: _outside(run, collection) for name, run in (runs or {}).items()}
    coverage = cover(index, collection)

    size = max(SHOWN, *(measure.cutoff for measure in chosen))
    found = {
        name: runner.run(options, max(size, depth) if name in legs else size) for name, options in searches.items()
    }
    has_curves = len(legs) > 1 and chosen[0].kind != "Judged"
    evaluation = Evaluation(
        index=index.name,
        collection=collection,
        coverage=coverage,
        runs=found | outside,
        scores=score_all(collection, found | outside, chosen),
        against=against,
        latency={name: runner.latency(options, timed) for name, options in searches.items() if timed > 0},
        curves=trace(collection, {leg: found[leg] for leg in legs}, chosen[0], depth) if has_curves else None,
    )
    return with_excerpts(evaluation, index)
