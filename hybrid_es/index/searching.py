"""One search, stage by stage: legs, fusion, feedback, smoothing, reranking, identifiers and the page."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from hybrid_es.core.analysis import analyzer
from hybrid_es.core.errors import DeadlineError, DegradedError, ModelError
from hybrid_es.core.results import SearchResult
from hybrid_es.engines.base import Run, ranked
from hybrid_es.index import identifying, refining
from hybrid_es.index.generation import Generation
from hybrid_es.index.live import Live
from hybrid_es.index.page import page
from hybrid_es.index.reading import texts_to_judge
from hybrid_es.index.request import Request
from hybrid_es.index.retrieval import Retrieval
from hybrid_es.ranking import identifiers
from hybrid_es.ranking.recipe import Recipe
from hybrid_es.ranking.rerank import reorder

_RERANK_BATCH = 32


def _fuse(recipe: Recipe | None, runs: dict[str, Run]) -> Run:
    return next(iter(runs.values())) if recipe is None else ranked(recipe.fusion.fuse(runs))


def _feedback(retrieval: Retrieval, runs: dict[str, Run], fused: Run, recipe: Recipe) -> dict[str, Run]:
    """The second pass's runs. If any leg of it fails or is late, the first pass's stand."""
    if recipe.feedback is None:
        return runs
    moved = refining.moved_queries(retrieval, runs, fused, recipe.feedback)
    again = retrieval.side_by_side(retrieval.leg_jobs(moved))
    if failed := [leg for leg in moved if leg not in again]:
        retrieval.degraded["feedback"] = "; ".join(f"{leg}: {retrieval.degraded.pop(leg)}" for leg in failed)
        return runs
    return runs | again


def _judge(live: Live, retrieval: Retrieval, fused: Run) -> dict[str, float]:
    documents = retrieval.first(fused, retrieval.request.rerank, text=True)
    texts, scores = texts_to_judge(retrieval, documents), list[float]()
    for start in range(0, len(texts), _RERANK_BATCH):
        if time.monotonic() > retrieval.deadline:
            raise DeadlineError("it missed the deadline")
        scores += map(float, live.reranker.score(retrieval.query, texts[start : start + _RERANK_BATCH]))
    if len(scores) != len(texts):
        raise ModelError(f"The reranker gave {len(scores)} scores for {len(texts)} texts.")
    return dict(zip(documents, scores, strict=True))


def search(live: Live, generation: Generation, query: str, request: Request, inline: bool) -> SearchResult:
    started, recipe = time.perf_counter(), request.recipe
    if request.rerank:
        live.reranker  # noqa: B018  (a model that cannot load is an error, and loading is not the search's time)
    retrieval = Retrieval(generation, query, request, inline=inline)
    jobs: dict[str, Callable[[], object]] = {}
    terms = analyzer(retrieval.settings.language).terms
    if recipe and recipe.identifiers and (found := identifiers.find(query, terms)):
        jobs["identifiers"] = lambda: identifying.holders(retrieval, found)
    results = retrieval.side_by_side({**jobs, **retrieval.leg_jobs()})
    if not (runs := {leg: results[leg] for leg in request.legs if leg in results}):
        raise retrieval.give_up()
    if live.behind:
        local = [leg for leg in runs if leg in generation.settings.local_legs]
        local = local or [stage for stage in ("feedback", "smoothing") if getattr(recipe, stage, None)]
        retrieval.degraded |= dict.fromkeys(local, f"it may be behind: {live.behind}")
    scores = retrieval.timed("fusion", lambda: _fuse(recipe, runs))
    if recipe and recipe.feedback:
        runs = retrieval.timed("feedback", lambda: _feedback(retrieval, runs, scores, recipe))
        scores = _fuse(recipe, runs)
    if recipe and (smoothing := recipe.smoothing):
        scores = retrieval.side_by_side({"smoothing": lambda: refining.smoothed(retrieval, scores, smoothing)}).get(
            "smoothing", scores
        )
    judged = (
        retrieval.side_by_side({"rerank": lambda: _judge(live, retrieval, scores)}).get("rerank")
        if request.rerank
        else None
    )
    if judged:
        scores = ranked(reorder(scores, judged, blend=request.rerank_blend))
    scores, raised = identifying.raised(retrieval, scores, results.get("identifiers", {}))
    if request.strict and retrieval.degraded:
        raise DegradedError(dict(retrieval.degraded))
    result = retrieval.timed("fetch", lambda: page(retrieval, scores, runs, raised, judged or {}))
    return replace(result, timings={**retrieval.timings, "total": 1000 * (time.perf_counter() - started)})
