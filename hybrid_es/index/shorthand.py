"""Filters as people type them: `city=New York`, `year>=2020`, `status!=draft`, or query DSL as JSON."""

from __future__ import annotations

import re
from collections.abc import Sequence

import orjson

from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import Filter, all_of, check_filter
from hybrid_es.engines.base import Engine

_BOUNDS = {">=": "gte", "<=": "lte", ">": "gt", "<": "lt"}


def _clause(engine: Engine, condition: str) -> Filter | None:
    if condition.lstrip().startswith(("{", "[")):
        try:
            return check_filter(orjson.loads(condition))
        except orjson.JSONDecodeError as error:
            raise InputError(f"The filter is not valid JSON: {error}.") from None
    if not (match := re.fullmatch(r"([^=!<>]+)(!=|>=|<=|==?|>|<)(.+)", condition, re.S)):
        raise InputError(
            f"A filter looks like city=Oslo, year>=2020 or status!=draft, or is JSON, not {condition!r:.80}."
        )
    field, operator, value = (part.strip() for part in match.groups())
    value = value[1:-1] if len(value) > 1 and value[0] == value[-1] in "\"'" else value
    if field == "_id":
        clause: Filter = {"ids": {"values": [value]}}
    elif operator in _BOUNDS:
        clause = engine.exact(field, lambda name: {"range": {name: {_BOUNDS[operator]: value}}})
    else:
        clause = engine.exact(field, lambda name: {"term": {name: value}})
    return {"bool": {"must_not": clause}} if operator == "!=" else clause


def parse(engine: Engine, conditions: Sequence[str]) -> Filter | None:
    return all_of(*(_clause(engine, condition) for condition in conditions))
