"""Any small table: rows in from CSV, TSV or JSON, and CSV out for people."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hybrid_es.readers.delimited import find_layout, read_delimited
from hybrid_es.readers.json_rows import looks_like_json, read_json
from hybrid_es.readers.names import find_column
from hybrid_es.readers.sources import Location, Row, Source, file_source, open_lines

__all__ = ["Row", "find_column", "is_json", "read_table", "write_csv"]

_FORMULA = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]|'*[\t\r]")


def is_json(source: Source, head: list[str]) -> bool:
    return source.format in ("json", "jsonl") or (source.format not in ("csv", "tsv") and looks_like_json(head))


def read_table(
    path: Location, *, expect: Iterable[str] = (), columns: Sequence[str] | None = None, encoding: str | None = None
) -> Iterator[Row]:
    """The rows of a CSV, TSV, JSONL or JSON file, gzipped or not, without the empty ones.

    `expect` holds column names that tell the header from a title above it. `columns` names those of a file with no
    header. Cells of CSV and TSV are strings, less the apostrophe that `write_csv` puts before a formula.
    A bad row comes with its `error`; a file that cannot be read at all raises `InputError`.
    """
    source = file_source(path)
    with open_lines(source, encoding) as (head, lines):
        if is_json(source, head):
            yield from read_json(source, head, lines)
            return
        for row in read_delimited(lines, find_layout(source, head, expect, columns)):
            row.values.update(
                {n: cell[1:] for n, cell in row.values.items() if cell[:1] == "'" and _FORMULA.match(cell)}
            )
            yield row


def write_csv(path: Location, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a file that a spreadsheet opens as UTF-8, and in which it runs no formula. Numbers stay numbers."""

    def guarded(row: Sequence[object]) -> list[object]:
        return [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]

    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        # Quoted, so that a spreadsheet set to semicolons cannot split a formula out of the middle of a text.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(guarded(columns))
        writer.writerows(map(guarded, rows))
