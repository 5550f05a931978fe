"""The conditions that every framework's filters come down to, as query DSL that both engines take."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from hybrid_es import HybridIndex, InputError
from hybrid_es.core.filters import Filter

COMPARISONS = ("eq", "ne", "gt", "gte", "lt", "lte", "in", "nin", "all")


def every(filters: Iterable[Filter]) -> Filter:
    return {"bool": {"filter": list(filters)}}


def some(filters: Iterable[Filter]) -> Filter:
    given = list(filters)
    return {"bool": {"should": given, "minimum_should_match": 1}} if given else {"match_none": {}}


def none(filters: Iterable[Filter]) -> Filter:
    return {"bool": {"must_not": list(filters)}}


def _on(index: HybridIndex, field: str, clause: Callable[[str], Filter]) -> Filter:
    """In an index of ours every field but the text fields matches exactly. Elsewhere the mapping must be asked."""
    settings = index.settings
    if field != "_id" and (settings.attached or field in settings.boosts):
        return index.exact(field, clause)
    return clause(field)


def compare(index: HybridIndex, field: str, comparison: str, value: Any) -> Filter:
    """None stands for a missing value. A field that holds a list matches if any of its items does."""
    if comparison not in COMPARISONS:
        raise InputError(f"The filter on {field!r} uses {comparison!r}, which hybrid_es cannot run.")
    if comparison in ("ne", "nin"):
        return none([compare(index, field, {"ne": "eq", "nin": "in"}[comparison], value)])
    several = comparison in ("in", "all")
    if several != isinstance(value, list | tuple | set | frozenset) or isinstance(value, dict):
        wanted = "a list" if several else "one value"
        raise InputError(f"The filter on {field!r} needs {wanted} for {comparison!r}, not {value!r:.80}.")
    if comparison == "all":
        return every(compare(index, field, "eq", item) for item in value)
    if comparison == "in":
        present = _on(index, field, lambda name: {"terms": {name: [item for item in value if item is not None]}})
        return some([present, compare(index, field, "eq", None)]) if None in value else present
    if value is None:
        return none([{"exists": {"field": field}}]) if comparison == "eq" else some([])
    if comparison == "eq":
        return _on(index, field, lambda name: {"term": {name: value}})
    return _on(index, field, lambda name: {"range": {name: {comparison: value}}})
