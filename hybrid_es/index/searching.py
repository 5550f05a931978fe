"""One search, stage by stage: legs, fusion, feedback, smoothing, reranking, identifiers and the page."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from hybrid_es.core.documents import Document, id_of, leaves, pick
from hybrid_es.core.errors import DeadlineError, DegradedError, ModelError
from hybrid_es.core.results import SearchResult
from hybrid_es.engines.base import Run, ranked
from hybrid_es.index import refining
from hybrid_es.index.generation import Generation
from hybrid_es.index.live import Live
from hybrid_es.index.page import page
from hybrid_es.index.reading import texts_to_judge
from hybrid_es.index.request import Request
from hybrid_es.index.retrieval import Retrieval
from hybrid_es.ranking import identifiers
from hybrid_es.ranking.recipe import Recipe
from hybrid_es.ranking.rerank import reorder

_RARE = 10  # documents; a token that more of them hold names a topic rather than a thing
_LOOK_ALIKES = 2000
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


def _holds(retrieval: Retrieval, document: Document, token: str) -> bool:
    fields = retrieval.settings.boosts
    if not all(isinstance(document.get(field), str) for field in fields):  # paths, lists, or subfields of a field
        document = pick(
            document, [*fields, *(field.rpartition(".")[0] for field in fields), *retrieval.settings.embedded_fields]
        )
        return any(identifiers.holds(str(value), token) for _, value in leaves(document))
    return any(identifiers.holds(document[field], token) for field in fields)


def _holders(retrieval: Retrieval, token: str) -> list[str]:
    """The documents with exactly this token, or more than `_RARE` of them. A phrase also finds its look-alikes."""
    request = retrieval.request
    for size in (2 * _RARE, 20 * _RARE, _LOOK_ALIKES):
        found = retrieval.engine.phrase(token, size, request.filter, retrieval.deadline)
        holders = [k for k, doc in found.items() if _holds(retrieval, doc, token) and id_of(k) not in request.exclude]
        if len(found) < size or len(holders) > _RARE:
            break
    return holders


def _raise(retrieval: Retrieval, scores: Run, holders: dict[str, list[str]]) -> tuple[Run, dict[str, str]]:
    held: dict[str, list[str]] = {}
    short = len(retrieval.query.split()) <= identifiers.SHORT_QUERY
    for token, keys in holders.items():
        if len(keys) > _RARE:
            if not short:
                continue
            top = retrieval.first(islice(scores, _RARE), _RARE, text=True)
            keys = [key for key, document in top.items() if _holds(retrieval, document, token)] or keys[:1]
        for key in keys:
            held.setdefault(key, []).append(token)
    if not short:  # a sentence is about more than its identifier, so only the likeliest holder of each is raised
        ordered = sorted(held, key=lambda key: (-len(held[key]), -scores.get(key, -math.inf), key))
        firsts = {token: key for key in reversed(ordered) for token in held[key]}
        held = {key: held[key] for key in firsts.values()}
    if not held:
        return scores, {}
    reasons = {key: "it holds " + " and ".join(f'"{token}"' for token in tokens) for key, tokens in held.items()}
    return ranked(identifiers.raise_holders(scores, held)), reasons


def search(live: Live, generation: Generation, query: str, request: Request, *, inline: bool = False) -> SearchResult:
    started, recipe = time.perf_counter(), request.recipe
    if request.rerank:
        live.reranker  # noqa: B018  (a model that cannot load is an error, and loading is not the search's time)
    retrieval = Retrieval(generation, query, request, inline=inline)
    jobs: dict[str, Callable[[], object]] = {}
    if tokens := identifiers.find(query) if recipe and recipe.identifiers else []:
        jobs["identifiers"] = lambda: {token: _holders(retrieval, token) for token in tokens}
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
    scores, raised = _raise(retrieval, scores, results.get("identifiers", {}))
    if request.strict and retrieval.degraded:
        raise DegradedError(dict(retrieval.degraded))
    result = retrieval.timed("fetch", lambda: page(retrieval, scores, runs, raised, judged or {}))
    return replace(result, timings={**retrieval.timings, "total": 1000 * (time.perf_counter() - started)})
