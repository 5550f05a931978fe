"""Filters are Elasticsearch query DSL. These helpers check and combine them; only an engine judges one."""

from __future__ import annotations

import math
import re
from typing import Any

import orjson

from hybrid_es.core.documents import to_json
from hybrid_es.core.errors import InputError

Filter = dict[str, Any]

MAX_FILTER_BYTES = 4_000_000
MAX_FILTER_NESTING = 60
CLAUSES = ("must", "filter", "should", "must_not")
BOUNDS = ("gt", "gte", "lt", "lte")
AROUND_NUMBERS = ("-", ":")  # a text that starts as a number or a date does sorts between these
_PLAIN = ("exists", "geo_bounding_box", "geo_distance", "ids", "match", "match_phrase", "prefix", "range", "term")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-]\d\d(:?\d\d)?)?)?")


def _check_nesting(value: Any, depth: int = 0) -> None:
    if depth > MAX_FILTER_NESTING:
        raise InputError(f"The filter is nested more than {MAX_FILTER_NESTING} deep.")
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            _check_nesting(inner, depth + 1)


def is_clause(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(next(iter(value.values())), dict)


def check_filter(filter: Any) -> Filter | None:
    """Returns a private copy in plain JSON types. A list means all of its clauses."""
    if filter is None:
        return None
    try:
        text = to_json(filter)
    except InputError as error:
        raise InputError(f"The filter is not valid: {error}.") from None
    if len(text) > MAX_FILTER_BYTES:
        raise InputError(f"The filter is larger than {MAX_FILTER_BYTES:,} bytes.")
    clauses = as_list(orjson.loads(text))
    _check_nesting(clauses)
    if not all(map(is_clause, clauses)):
        raise InputError(f'A filter is one query clause, such as {{"term": {{"year": 2024}}}}, not {filter!r:.200}.')
    return all_of(*clauses)


def all_of(*filters: Filter | None) -> Filter | None:
    given = [filter for filter in filters if filter is not None]
    return {"bool": {"filter": given}} if len(given) > 1 else given[0] if given else None


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def is_self_contained(filter: Any) -> bool:
    """Whether a document alone decides the answer: no clock, script, look-up or other document does."""
    if not is_clause(filter):
        return False
    [(kind, body)] = filter.items()
    if kind in ("bool", "nested"):
        return all(is_self_contained(inner) for name in (*CLAUSES, "query") for inner in as_list(body.get(name, [])))
    if kind == "terms":
        return not any(isinstance(value, dict) for value in body.values())
    return kind in _PLAIN and b'"now' not in to_json(body)


def looks_like_date(value: object) -> bool:
    return isinstance(value, str) and _DATE.fullmatch(value) is not None


def is_date_math(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"now([-+/].*)?", value) is not None


def to_number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = int(value) if isinstance(value, str) and re.fullmatch(r"-?\d{1,19}", value) else value
        number = float(number) if isinstance(number, str) else number
    except ValueError:
        return None
    return None if not math.isfinite(number) else int(number) if number == int(number) else number


def field_and_value(kind: str, body: Any) -> tuple[str, Any]:
    """The one field that a `term`, `terms`, `range` or `prefix` clause names, and what it asks of it."""
    fields = [name for name in body if name not in ("boost", "_name") or len(body) == 1]
    if len(fields) != 1:
        raise InputError(f"A {kind} filter names exactly one field, not {fields}.")
    return fields[0], body[fields[0]]
