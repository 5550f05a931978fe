"""CSV and TSV, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from statistics import mode
from typing import NamedTuple

from hybrid_es.core.errors import InputError
from hybrid_es.readers.names import folded
from hybrid_es.readers.sources import MAX_ROW, UNDECODED, Row, Source, is_undecoded

_SEPARATORS = ",;\t|"
_PADDING = " \u00a0"
_NOT_A_ROW = re.compile(r'(```\w*|"?sep=.*)\s*')


class _Record(NamedTuple):
    line: int
    cells: list[str]
    raw: str
    error: str | None = None


class Layout(NamedTuple):
    """`line` is the header's, or 0 where the file has none."""

    separator: str
    line: int
    columns: list[str]


class _Lines:
    """Feeds the parser and remembers the record in hand, so that a stray quote costs one line, not all after it."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._fresh = iter(lines)
        self._again: deque[str] = deque()
        self._taken: list[str] = []
        self._size = self._replayed = 0
        self.number = 1

    def __iter__(self) -> _Lines:
        return self

    def __next__(self) -> str:
        self._taken.append(line := self._again.popleft() if self._again else next(self._fresh))
        self._size += len(line)
        if self._size >= MAX_ROW:
            raise csv.Error(f"the row is longer than {MAX_ROW:,} characters")
        return bare if line.endswith(" \n") and (bare := line.rstrip(" \n") + "\n").endswith('"\n') else line

    def take(self, *, failed: bool = False) -> list[str]:
        """The lines of the record just read. Those after a failed one's first are read again, within a linear bound."""
        taken, self._taken, self._size = self._taken, [], 0
        if failed and self._replayed <= 4 * (self.number + len(taken)):
            self._replayed += len(taken) - 1
            self._again.extendleft(reversed(taken[1:]))
            del taken[1:]
        self.number += len(taken)
        return taken


def _records(lines: Iterable[str], separator: str) -> Iterator[_Record]:
    # The csv module has one limit for the whole process. It is raised, and never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    feed = _Lines(lines)
    reader = csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = feed.number
        try:
            cells, taken = next(reader), feed.take()
        except StopIteration:
            return
        except csv.Error as error:
            taken = feed.take(failed=True)
            if separator != "\t" or len(taken) > 1 or len(taken[0]) >= MAX_ROW:
                span = f"lines {line} to {line + len(taken) - 1} have" if len(taken) > 1 else "it has"
                yield _Record(line, [], "".join(taken), f"{span} a quote that is not closed or not doubled ({error})")
                continue
            cells = taken[0].removesuffix("\n").split("\t")  # programs write TSV with no quoting at all
        raw = "".join(taken)
        if any(cell.strip() for cell in cells) and not _NOT_A_ROW.fullmatch(raw):
            yield _Record(line, [cell.strip(_PADDING) for cell in cells], raw)


def _filled(record: _Record) -> int:
    return sum(map(bool, record.cells))


def _candidate(head: list[str], separator: str, expected: Collection[str]) -> tuple[tuple[int, ...], Layout]:
    """The likeliest header under this separator, and how well it fits."""
    records = [record for record in _records(head, separator) if record.cells]
    if not records:
        return (), Layout(separator, 0, [])
    usual = mode(map(_filled, reversed(records)))

    def known(record: _Record) -> int:
        return len({folded(cell) for cell in record.cells if len(cell) < 100}.intersection(expected))

    header = max(records, key=lambda record: (min(known(record), 2), _filled(record) >= usual))
    alike = sum(len(record.cells) == len(header.cells) > 1 for record in records)
    return (known(header), alike), Layout(separator, header.line, header.cells)


def find_layout(source: Source, head: list[str], expect: Iterable[str], columns: Sequence[str] | None) -> Layout:
    expected = set(map(folded, expect))
    separators = dict.fromkeys("\t" * (source.format == "tsv") + _SEPARATORS)
    candidates = [_candidate(head, separator, expected) for separator in separators]
    if columns:
        layout = max(candidates, key=lambda pair: (len(pair[1].columns) == len(columns), pair[0]))[1]
        layout = Layout(layout.separator, 0, list(columns))
    else:
        layout = max(candidates, key=lambda pair: pair[0])[1]
    names = [name.strip() for name in layout.columns]
    while names and not names[-1]:
        names.pop()
    if any(map(is_undecoded, names)):
        raise InputError(f"{source}, line {layout.line}: {UNDECODED}.")
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"{source}, line {layout.line}: two columns are named {twice[0]!r:.80}. Rename one.")
    return layout._replace(columns=names)


def read_delimited(lines: Iterable[str], layout: Layout) -> Iterator[Row]:
    """Every cell is a string. A column with no name is called `column_N` in the rows where it has a value."""
    width = len(layout.columns)
    for line, cells, raw, error in _records(lines, layout.separator):
        # The header comes again where files were joined, perhaps with a byte-order mark.
        if line <= layout.line or (cells and [cells[0].lstrip("\ufeff"), *cells[1:width]] == layout.columns):
            continue
        if is_undecoded(raw):
            error = UNDECODED
        elif cells and (len(cells) < width or any(cells[width:])):
            advice = f"; put a cell that holds {layout.separator!r} in quotes" * (len(cells) > width)
            error = f"it has {len(cells)} cells, and the header has {width}{advice}"
        if error:
            yield Row(line, {}, error, raw)
        else:
            pairs = enumerate(zip(layout.columns, cells, strict=False), 1)
            yield Row(line, {name or f"column_{n}": cell for n, (name, cell) in pairs if name or cell})
