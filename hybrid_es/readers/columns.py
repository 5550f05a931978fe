"""Gives each column of a CSV one type, judged on all of its cells, so that it filters as it would from JSON."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import looks_like_date
from hybrid_es.readers import spellings
from hybrid_es.readers.sources import Row, Source

log = logging.getLogger(__name__)

TYPES = ("text", "number", "date", "boolean")


class Reading(NamedTuple):
    """One way to read a column: its type and, for a number or a date, its style."""

    type: str
    style: str = ""


_PARSERS: dict[Reading, Callable[[str], Any]] = {
    Reading("boolean"): spellings.to_boolean,
    **{Reading("number", style): partial(spellings.to_number, decimal=style) for style in spellings.DECIMALS},
    **{Reading("date", style): partial(spellings.to_date, order=style) for style in spellings.DATE_ORDERS},
}
_SERIAL = Reading("date", "serial")
_DATED = re.compile(r"(?i)date|datum|publish|creat|updat|modif|expir|\bdue|[\s_](at|on)$")
_OPTIONS = {"number": "--decimal", "date": "--dates"}
_PATIENCE = 200  # a type that none of a column's first cells has is not looked for in the rest


class _Column:
    def __init__(self, readings: list[Reading], declared: str | None) -> None:
        self.readings = [reading for reading in readings if declared in (None, reading.type)]
        self.declared = declared
        self.cells = self.decorated = self.serials = 0
        self.parsed: Counter[Reading] = Counter()
        self.first_miss: dict[Reading, tuple[int, str]] = {}
        self.first_doubt: dict[str, tuple[int, str]] = {}

    def see(self, line: int, cell: object) -> None:
        if not self.readings or not isinstance(cell, str) or spellings.is_missing(cell):
            return
        self.cells += 1
        values: dict[str, Any] = {}
        for reading in self.readings:
            if (value := _PARSERS[reading](cell)) is None:
                self.first_miss.setdefault(reading, (line, cell))
                continue
            self.parsed[reading] += 1
            if values.setdefault(reading.type, value) != value:
                self.first_doubt.setdefault(reading.type, (line, cell))
        self.serials += self.serials == self.cells - 1 and spellings.from_serial(cell) is not None
        self.decorated += not values and spellings.is_decorated_number(cell)
        if self.cells == _PATIENCE and not self.declared:
            seen = {reading.type for reading in self.parsed} | ({"number"} if self.decorated else set())
            self.readings = [reading for reading in self.readings if reading.type in seen]

    def best(self) -> list[Reading]:
        most = max(self.parsed[reading] for reading in self.readings)
        return [reading for reading in self.readings if self.parsed[reading] == most]


def _warn_of_near_miss(source: Source, name: str, column: _Column) -> None:
    reading = next(reading for reading in column.best() if column.parsed or reading.type == "number")
    line, cell = column.first_miss[reading]
    if 2 * (column.parsed[reading] + column.decorated) > column.cells and not cell.isdigit():  # 007 is a code
        log.warning(
            f"{source}, line {line}: {cell!r:.60} is not a plain {reading.type}, so all of {name!r} is kept as text. "
            f"Mend such cells, or reject their rows with --types '{name}={reading.type}'."
        )


def _settle(readings: list[Reading], cell: str, known: Collection[Reading], separator: str) -> list[Reading]:
    """Of two readings, those that the file's other columns bear out."""
    # Programs write 1.234 with a decimal point. A spreadsheet that does not, separates with semicolons.
    if readings[0].type == "number" and separator != ";" and "," not in cell:
        return [] if readings[1] in known else readings[:1]
    return [reading for reading in readings if reading in known]


def choose_readings(
    source: Source,
    rows: Iterable[Row],
    declared: Callable[[str], str | None],
    styles: Collection[str | None],
    separator: str,
) -> dict[str, Reading]:
    """The columns that are not text. `declared` gives a column's type, and `styles` the styles, if the user did.

    A column that could be read in two ways takes the style of the others, and failing that raises `InputError`.
    """
    stated = {reading.type for reading in _PARSERS if reading.style in styles}
    allowed = [reading for reading in _PARSERS if reading.type not in stated or reading.style in styles]
    columns: dict[str, _Column] = {}
    for row in rows:
        for name, cell in () if row.error else row.values.items():
            if name not in columns:
                columns[name] = _Column(allowed, declared(name))
            columns[name].see(row.line, cell)
    options = {}
    for name, column in columns.items():
        serial = 0 < column.cells == column.serials
        if serial and not column.declared and _DATED.search(name):
            log.warning(
                f"{source}: {name!r} is kept as numbers, but they may be a spreadsheet's dates. "
                f"If so, give --types '{name}=date'."
            )
        if serial and column.declared == "date":
            options[name] = [_SERIAL]
        elif column.readings and (column.declared or 0 < column.cells == column.parsed[column.best()[0]]):
            options[name] = column.best()
        elif column.readings and column.cells:
            _warn_of_near_miss(source, name, column)
    known = {readings[0] for readings in options.values() if len(readings) == 1}
    chosen = {name: readings[0] for name, readings in options.items()}
    for name, readings in options.items():
        if len(readings) > 1 and (doubt := columns[name].first_doubt.get(type := readings[0].type)):
            line, cell = doubt
            if len(settled := _settle(readings, cell, known, separator)) != 1:
                meanings = " or ".join(f"{_PARSERS[r](cell)} ({_OPTIONS[type]} {r.style})" for r in readings)
                raise InputError(
                    f"{source}, line {line}: {cell!r} in {name!r} could be {meanings}. "
                    f"Give that option, or --types '{name}=text'."
                )
            chosen[name] = settled[0]
    return chosen


def noting_dates(source: Source, rows: Iterator[Row], is_text: Callable[[str], bool]) -> Iterator[Row]:
    """For a format with types of its own, whose values are never changed unasked: warns of dates that are not ISO's."""
    noted = set()
    for row in islice(rows, _PATIENCE):
        for name, value in row.values.items():
            if not isinstance(value, str) or name in noted or looks_like_date(value) or is_text(name):
                continue
            if any(spellings.to_date(value, order) for order in spellings.DATE_ORDERS):
                noted.add(name)
                log.warning(
                    f"{source}, line {row.line}: {value!r} in {name!r:.80} is kept as text. "
                    f"To filter it as a date, give --types {name + '=date'!r:.90}."
                )
        yield row
    yield from rows


def convert(values: Mapping[str, Any], readings: Mapping[str, Reading]) -> dict[str, Any]:
    """A missing number, date or boolean is left out."""
    converted = dict(values)
    for name, reading in readings.items():
        if not isinstance(cell := values.get(name), str):
            continue
        if spellings.is_missing(cell):
            del converted[name]
        elif (value := _PARSERS.get(reading, spellings.from_serial)(cell)) is None:
            raise InputError(f"{cell!r:.60} in {name!r} is not a {reading.type}")
        else:
            converted[name] = value
    return converted
