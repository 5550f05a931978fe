"""How the embedded engine indexes a document's values, and the filters that it runs over them.

Every value becomes one term, `path NUL kind value`, in one raw field: no schema is needed, and no value is ever of
the wrong type. Numbers and dates also go in columns, which answer a wide range without visiting every term.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from typing import Any

import tantivy
import xxhash
from tantivy import Occur, Query

from hybrid_es.core.documents import Document, leaves, to_id
from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import (
    AROUND_NUMBERS,
    BOUNDS,
    CLAUSES,
    Filter,
    as_list,
    field_and_value,
    is_clause,
    is_date_math,
    looks_like_date,
    to_number,
)
from hybrid_es.engines.base import MAX_KEYWORD

_SUPPORTED = "term, terms, range, exists, prefix, ids and bool"
_UNITS = {"s": 1, "m": 60, "h": 3600, "H": 3600, "d": 86400, "w": 604800}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST = "\U0010ffff"
_LARGEST = (1 << 63) - 1


def _ordered(number: float) -> int:
    """An integer that sorts as the number does."""
    bits: int = struct.unpack("<q", struct.pack("<d", number + 0.0))[0]
    return bits if bits >= 0 else bits ^ _LARGEST


def _term(path: str, value: str = "") -> str:
    """In hex, which sorts as the bytes do and holds nothing that tantivy's parser could take for syntax."""
    return f"{path}\0{value}".encode().hex()


def _column(path: str, kind: str) -> str:
    return kind + xxhash.xxh3_64_hexdigest(path.encode())


def _milliseconds(value: Any, *, late: bool = False) -> int | None:
    """With `late`, parts of the time that are left out count as their largest, as they do in Elasticsearch."""
    if is_date_math(value):
        if not (math_ := re.fullmatch(r"now(?:([+-]\d{1,6})([smhHdw]))?(/d)?", value)):
            raise InputError(f"The embedded engine takes date math such as now-7d or now-7d/d, not {value!r}.")
        try:
            moment = datetime.now(UTC) + timedelta(seconds=int(math_[1] or 0) * _UNITS[math_[2] or "s"])
        except OverflowError:
            raise InputError(f"{value!r} is outside the years 1 to 9999.") from None
        value = moment.date().isoformat() if math_[3] else moment.isoformat()
    if not looks_like_date(value):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    clock = re.split("[Z+-]", value[11:])[0]
    left_out = {0: 86_399_999, 2: 3_599_999, 5: 59_999, 8: 999}.get(len(clock), 0) if late else 0
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1) + left_out


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def indexed_values(document: Document, text_fields: Collection[str]) -> tuple[set[str], dict[str, list[int]]]:
    """The terms and the columns of a document."""
    terms: set[str] = set()
    columns: dict[str, list[int]] = {}
    for path, value in leaves(document):
        parent = path
        while parent:
            terms.add(_term(parent))
            parent = parent.rpartition(".")[0]
        if path in text_fields:
            continue
        if isinstance(value, str | bool):
            if len(text := _spelled(value)) <= MAX_KEYWORD:
                terms.add(_term(path, f"s{text}"))
            if (moment := _milliseconds(value) if looks_like_date(value) else None) is not None:
                columns.setdefault(_column(path, "d"), []).append(moment)
        else:
            terms.add(_term(path, f"n{to_number(value)!r}"))
            columns.setdefault(_column(path, "n"), []).append(_ordered(value))
    return terms, columns


class Compiler:
    """`text_fields` maps each of the user's text fields to its name in the schema."""

    def __init__(self, index: tantivy.Index, text_fields: dict[str, str]) -> None:
        self._index, self._schema, self._text_fields = index, index.schema, text_fields

    def compile(self, filter: Filter | None) -> Query:
        if filter is None:
            return Query.all_query()
        if not is_clause(filter):
            raise InputError(f"A filter clause is an object with one key, not {filter!r:.200}.")
        [(kind, body)] = filter.items()
        compilers: dict[str, Callable[[Any], Query]] = {
            "bool": self._bool,
            "exists": self._exists,
            "ids": lambda body: self._terms("_id", as_list(_only(kind, body, "values"))),
            "match_all": lambda body: Query.all_query(),
            "match_none": lambda body: Query.empty_query(),
            "prefix": lambda body: self._prefix(*_field_and_scalar(kind, body)),
            "range": lambda body: self._range(*field_and_value(kind, body)),
            "term": self._one_term,
            "terms": lambda body: self._terms(*field_and_value(kind, body)),
        }
        if kind not in compilers:
            raise InputError(f"The embedded engine has no {kind!r} filter. It takes {_SUPPORTED}.")
        return compilers[kind](body)

    def _bool(self, body: dict[str, Any]) -> Query:
        _refuse_others("bool", body, (*CLAUSES, "minimum_should_match"))
        must, also, should, must_not = ([self.compile(c) for c in as_list(body.get(name, []))] for name in CLAUSES)
        wanted = body.get("minimum_should_match", 0)
        if not re.fullmatch(r"\d{1,6}", str(wanted)):
            raise InputError(f"The embedded engine takes a whole minimum_should_match, not {wanted!r}.")
        if least := max(int(wanted), bool(should and not must and not also)):
            must.append(Query.boolean_query([(Occur.Should, query) for query in should], least))
        required = [(Occur.Must, query) for query in must + also or [Query.all_query()]]
        return Query.boolean_query(required + [(Occur.MustNot, query) for query in must_not])

    def _exists(self, body: dict[str, Any]) -> Query:
        if not isinstance(field := _only("exists", body, "field"), str) or "*" in field:
            raise InputError(f"The embedded engine's exists filter takes one field's name, not {field!r}.")
        return self._any_of("values", [_term(field)])

    def _any_of(self, field: str, values: list[Any]) -> Query:
        if len(values) == 1:
            return Query.term_query(self._schema, field, values[0], "basic")
        return Query.term_set_query(self._schema, field, values)

    def _one_term(self, body: dict[str, Any]) -> Query:
        field, value = _field_and_scalar("term", body)
        return self._terms(field, [value])

    def _terms(self, field: str, values: Any) -> Query:
        if not isinstance(values, list) or not all(isinstance(value, str | int | float) for value in values):
            raise InputError(f"A terms filter on {field!r} takes a list of strings, numbers or booleans.")
        if field == "_id":
            return self._any_of("id", list(map(to_id, values)))
        if field == "_routing":
            raise InputError("The embedded engine has no routing.")
        if field == "_seq_no":
            return self._any_of("seq", [value for value in values if type(value) is int and 0 <= value <= _LARGEST])
        if field in self._text_fields:
            return self._any_of(self._text_fields[field], list(map(_spelled, values)))
        numbers = [_term(field, f"n{number!r}") for value in values if (number := to_number(value)) is not None]
        return self._any_of("values", [_term(field, f"s{_spelled(value)}") for value in values] + numbers)

    def _between(self, field: str, low: str, high: str, with_low: bool = True, with_high: bool = True) -> Query:
        if field in self._text_fields or field == "_id":
            raise InputError(f"The embedded engine takes no range or prefix on {field!r}, an id or a text field.")
        bounds = f"{_term(field, 's' + low)} TO {_term(field, 's' + high)}"
        return self._index.parse_query(f"values:{'[' if with_low else '{'}{bounds}{']' if with_high else '}'}")

    def _prefix(self, field: str, value: Any) -> Query:
        if field in self._text_fields:
            pattern = "".join(f"\\x{{{ord(character):x}}}" for character in _spelled(value))
            return Query.regex_query(self._schema, self._text_fields[field], pattern + ".*")
        return self._between(field, _spelled(value), _spelled(value) + _LAST)

    def _range(self, field: str, bounds: Any) -> Query:
        if not isinstance(bounds, dict):
            raise InputError(f'A range filter on {field!r} takes bounds such as {{"gte": 1}}, not {bounds!r:.80}.')
        _refuse_others("range", bounds, BOUNDS)
        given = {name: value for name, value in bounds.items() if name in BOUNDS and value is not None}
        if not given:
            return self._exists({"field": field})
        if not all(isinstance(value, str | int | float) for value in given.values()):
            raise InputError(f"The bounds of a range filter on {field!r} must be numbers or strings.")
        if field == "_seq_no":
            return self._column_range("seq", {name: int(to_number(value) or 0) for name, value in given.items()}, 0)
        dates = {name: _milliseconds(value, late=name in ("gt", "lte")) for name, value in given.items()}
        if None not in dates.values():
            return self._column_range(f"columns.{_column(field, 'd')}", dates, -_LARGEST)
        low, high = (next((name for name in given if name[0] == side), "") for side in "gl")
        spelled = (_spelled(given[low]) if low else "", _spelled(given[high]) if high else _LAST)
        query = self._between(field, *spelled, low != "gt", high != "lt")
        numbers = {name: _ordered(number) for name, value in given.items() if (number := to_number(value)) is not None}
        if len(numbers) < len(given):
            return query
        query = query.and_must_match(self._between(field, *AROUND_NUMBERS, False, False))
        return query.or_should_match(self._column_range(f"columns.{_column(field, 'n')}", numbers, -_LARGEST))

    def _column_range(self, column: str, bounds: dict[str, Any], least: int) -> Query:
        low = max(least, bounds.get("gte", least), bounds.get("gt", least - 1) + 1)
        high = min(_LARGEST, bounds.get("lte", _LARGEST), bounds.get("lt", _LARGEST + 1) - 1)
        return self._index.parse_query(f"{column}:[{low} TO {high}]") if low <= high else Query.empty_query()


def _refuse_others(kind: str, body: dict[str, Any], known: tuple[str, ...]) -> None:
    if others := sorted(set(body) - {*known, "boost", "_name"}):
        raise InputError(f"The embedded engine's {kind} filter has no option {others[0]!r}.")


def _only(kind: str, body: dict[str, Any], name: str) -> Any:
    _refuse_others(kind, body, (name,))
    if name not in body:
        raise InputError(f"The {kind} filter needs {name!r}.")
    return body[name]


def _field_and_scalar(kind: str, body: dict[str, Any]) -> tuple[str, Any]:
    field, value = field_and_value(kind, body)
    value = _only(kind, value, "value") if isinstance(value, dict) else value
    if not isinstance(value, str | int | float):
        raise InputError(f"A {kind} filter on {field!r} takes one string, number or boolean, not {value!r:.80}.")
    return field, value
