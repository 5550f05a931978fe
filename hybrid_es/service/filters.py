"""The filters that may come over HTTP: those that judge a document by its own fields, and run no code."""

from __future__ import annotations

from typing import Any

from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import CLAUSES, as_list, is_clause

# For each compound clause: the options that hold clauses, and its other options.
_COMPOUND = {
    "bool": (CLAUSES, ("minimum_should_match",)),
    "constant_score": (("filter",), ()),
    "nested": (("query",), ("path", "score_mode", "ignore_unmapped")),
}
_LEAVES = (
    *("term", "terms", "range", "exists", "prefix", "ids", "match_all", "match_none"),
    *("match", "match_phrase", "geo_distance", "geo_bounding_box"),
)


def check_allowed(clause: Any) -> None:
    """What is not known to be harmless is refused, so a server's new or plug-in clauses are too."""
    if not is_clause(clause):
        raise InputError(f'A filter clause looks like {{"term": {{"year": 2024}}}}, not {clause!r:.200}.')
    [(kind, body)] = clause.items()
    if kind in _COMPOUND:
        inner, options = _COMPOUND[kind]
        if others := body.keys() - {*inner, *options, "boost", "_name"}:
            raise InputError(f"Over HTTP, a {kind} filter has no option {min(others)!r:.80}.")
        for name in inner:
            for part in as_list(body.get(name, [])):
                check_allowed(part)
    elif kind not in _LEAVES:
        raise InputError(
            f"Over HTTP, a filter cannot use {kind!r:.80}. It may use: {', '.join((*_COMPOUND, *_LEAVES))}."
        )
    elif kind == "terms" and any(isinstance(value, dict) for values in body.values() for value in as_list(values)):
        raise InputError("Over HTTP, a terms filter takes a list of values, and cannot look them up.")
