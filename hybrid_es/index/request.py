"""A search's options, checked, with their defaults filled in."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hybrid_es.core.checks import check_range
from hybrid_es.core.documents import to_ids
from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import Filter, all_of, check_filter
from hybrid_es.core.settings import Settings
from hybrid_es.index.options import SearchOptions, check_names
from hybrid_es.ranking.recipe import MAX_DEPTH, Recipe, best

MAX_QUERY_CHARACTERS = 100_000
MAX_RERANK = 1000
DEFAULT_TIMEOUT = 30.0
_QUICK_SIZE, _QUICK_DEPTH = 25, 300


def check_query(query: Any) -> str:
    if not isinstance(query, str) or not query.strip():
        raise InputError(
            "The query is empty." if isinstance(query, str) else f"A query is a string, not {query!r:.80}."
        )
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(f"The query is longer than {MAX_QUERY_CHARACTERS:,} characters.")
    return query.encode(errors="replace").decode()


def _names(option: str, names: Any) -> list[str]:
    if not isinstance(names, list | tuple) or len(names) > 1000 or not all(isinstance(n, str) and n for n in names):
        raise InputError(f"{option} must be a list of names, not {names!r:.80}.")
    return list(dict.fromkeys(names))


def _known_legs(option: str, names: Any, known: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{option} names {unknown[0]!r:.40}, but this index's legs are {', '.join(known)}.")


@dataclass(frozen=True, slots=True)
class Request:
    """`recipe` is None for a single leg, whose own scores are then the result's."""

    size: int
    offset: int
    depth: int
    filter: Filter | None
    legs: list[str]
    recipe: Recipe | None
    rerank: int
    rerank_blend: bool
    timeout: float | None
    strict: bool
    min_score: float
    floors: Mapping[str, float]
    params: Mapping[str, Any]
    exclude: frozenset[str]
    fields: list[str] | None
    highlight: bool
    facets: list[str]
    collapse: str | None
    passages: int

    @property
    def queues(self) -> bool:
        """Whether it may wait in line. Its own deadline forbids that, and a large search would hold the others up."""
        return self.timeout is None and not self.rerank and self.size <= _QUICK_SIZE and self.depth <= _QUICK_DEPTH

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings, saved: Recipe, scope: Filter | None) -> Request:
        check_names(options, SearchOptions)
        get = {name: value for name, value in options.items() if value is not None}.get
        if not (legs := _names("legs", get("legs", settings.legs))):
            raise InputError(f"legs is empty. Choose from: {', '.join(settings.legs)}.")
        _known_legs("legs", legs, settings.legs)
        fusion = get("fusion", saved if len(legs) > 1 else None)
        recipe = best(settings) if fusion == "best" else fusion
        if recipe is not None and not isinstance(recipe, Recipe):
            recipe = Recipe(recipe, identifiers=False)
        if "fusion" in options and recipe is not None:
            _known_legs("The fusion", getattr(recipe.fusion, "weights", None) or (), settings.legs)

        size, offset, rerank, passages = get("size", 10), get("offset", 0), get("rerank", 0), get("passages", 0)
        check_range("size", size, 0, MAX_DEPTH, whole=True)
        check_range("offset", offset, 0, MAX_DEPTH, whole=True)
        check_range("rerank", rerank, 0, MAX_RERANK, whole=True)
        check_range("passages", passages, 0, 1000, whole=True)
        check_range(
            "depth", depth := get("depth", max((recipe or saved).depth, size, rerank)), 1, MAX_DEPTH, whole=True
        )
        if offset and offset + size > depth:
            raise InputError(
                f"This page ends at hit {offset + size}, beyond the depth of {depth}. Pass the same, larger depth= "
                "for every page: a depth that grew with the offset would reorder the pages."
            )
        if (timeout := get("timeout")) is not None:
            check_range("timeout", timeout, 0, 3600)

        min_score = get("min_score", -math.inf)
        floors, min_score = (min_score, -math.inf) if isinstance(min_score, Mapping) else ({}, min_score)
        _known_legs("min_score", floors, settings.legs)
        for floor in (min_score, *floors.values()):
            check_range("min_score", floor, -math.inf, math.inf)
        routed = None
        if (routing := get("routing")) is not None:
            routed = {"terms": {"_routing": to_ids([routing] if isinstance(routing, str | int) else routing)}}
        if not isinstance(params := get("params", {}), Mapping):
            raise InputError(f"params must be a dict, not {params!r:.80}.")
        return cls(
            size=int(size),
            offset=int(offset),
            depth=int(depth),
            filter=all_of(scope, check_filter(get("filter")), routed),
            legs=legs,
            recipe=recipe,
            rerank=int(rerank),
            rerank_blend=get("rerank_blend", True),
            timeout=timeout,
            strict=get("strict", False),
            min_score=min_score,
            floors=floors,
            params=params,
            exclude=frozenset(to_ids(get("exclude", ()))),
            fields=None if get("fields") is None else _names("fields", get("fields")),
            highlight=get("highlight", False),
            facets=_names("facets", get("facets", ())),
            collapse=None if get("collapse") is None else _names("collapse", [get("collapse")])[0],
            passages=int(passages),
        )
