"""`read_documents`: any source, as the documents that an index takes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from hybrid_es.core.documents import Document
from hybrid_es.core.errors import InputError
from hybrid_es.readers import columns, spellings
from hybrid_es.readers.delimited import find_layout, read_delimited
from hybrid_es.readers.dumps import unwrap
from hybrid_es.readers.fields import Fields
from hybrid_es.readers.frames import read_parquet
from hybrid_es.readers.json_rows import read_json
from hybrid_es.readers.names import find_column, listed
from hybrid_es.readers.prose import read_prose
from hybrid_es.readers.sources import (
    FORMATS,
    Location,
    Row,
    Source,
    find_sources,
    open_lines,
    open_seekable,
    rereadable,
)
from hybrid_es.readers.tables import is_json

_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")


@dataclass(frozen=True, kw_only=True)
class Reader:
    """How to read: the options of `hybrid-es index`. With no `id_field`, the id is `_id` or else `id`."""

    id_field: str | None = None
    text_fields: Sequence[str] = ("title", "text")
    format: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    dates: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        chosen: list[tuple[str | None, Iterable[str]]] = [
            (self.format, dict.fromkeys(FORMATS.values())),
            (self.dates, spellings.DATE_ORDERS),
            (self.decimal, spellings.DECIMALS),
            *((type, columns.TYPES) for type in self.types.values()),
        ]
        for value, choices in chosen:
            if value is not None and value not in choices:
                raise InputError(f"{value!r} is not one of: {', '.join(choices)}.")

    @cached_property
    def fields(self) -> Fields:
        # Dumps and exports hold `_id`, and there it is the one id that is sure to be unique.
        return Fields(
            self.id_field or "id", self.text_fields, (self.id_field, "_id") if self.id_field else ("_id", "id")
        )

    def rows(self, sources: Sequence[Source]) -> Iterator[tuple[Source, Row]]:
        """Each row holds a document with an id and a text field, or an `error`.

        A file that cannot be read raises `InputError` if it is the only one. Among others, it is one bad row.
        """
        files: dict[str, Source] = {}
        for source in sources:
            line = 0
            try:
                if source.format == "text" and (first := files.setdefault(source.id, source)).path != source.path:
                    raise InputError(f"its id {source.id!r} is also that of {first}. Give the folder that holds both")
                for row in self._read(source):
                    line = row.line
                    yield source, row if row.error else self._checked(row)
            except (InputError, OSError) as error:
                if len(sources) == 1:
                    raise
                yield source, Row(line + 1, {}, f"the file was not read from here on: {error}".removesuffix("."))

    def _checked(self, row: Row) -> Row:
        document = self.fields.shape(row.values)
        try:
            self.fields.check(document)
        except InputError as error:
            return Row(row.line, row.values, str(error))
        return Row(row.line, document)

    def _read(self, source: Source) -> Iterator[Row]:
        if source.format == "parquet":
            with open_seekable(source) as file:
                yield from self._typed(source, lambda: read_parquet(source, file, self.text_fields))
            return
        with open_lines(source, self.encoding) as (head, lines):
            # A spreadsheet saves a table with tabs as .txt.
            tabs = not self.format and head and "\t" in head[0] and find_column(head[0].split("\t"), self.fields.id)
            if source.format == "text" and not tabs:
                yield from self._renamed([read_prose(source, lines, self.fields.id)])
            else:
                yield from self._records(source, head, lines)

    def _records(self, source: Source, head: list[str], lines: Iterator[str]) -> Iterator[Row]:
        if is_json(source, head) and not self.types:
            yield from self._typed(source, lambda: unwrap(read_json(source, head, lines), self.fields))
            return
        with rereadable(source, lines, self.encoding) as again:
            if is_json(source, head):
                yield from self._typed(source, lambda: unwrap(read_json(source, head, again()), self.fields))
                return
            expect = (self.fields.id, "_id", *self.text_fields, *self.rename)
            layout = find_layout(source, head, expect, self.columns)
            if layout.columns and not find_column([*layout.columns, *self.rename.values()], *self.fields.id_columns):
                raise InputError(
                    f"{source} has no {self.fields.id!r} column. Its header, on line {layout.line}, has: "
                    f"{listed(layout.columns)}. Name the id's column with --id-field, "
                    "or the columns of a file with no header with --columns."
                )
            yield from self._typed(source, lambda: read_delimited(again(), layout), layout.separator)

    def _renamed(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if names := {column: new for old, new in self.rename.items() if (column := find_column(row.values, old))}:
                values = {names.get(name, name): value for name, value in row.values.items()}
                clash = len(values) < len(row.values)
                row = (
                    replace(row, error="--rename gives two of its fields one name")
                    if clash
                    else replace(row, values=values)
                )
            yield row

    def _typed(self, source: Source, read: Callable[[], Iterable[Row]], separator: str = "") -> Iterator[Row]:
        """With a separator, every cell is a string and its column's type must be found. Other formats have types."""
        if not separator and not self.types:
            yield from columns.noting_dates(source, self._renamed(read()), self._is_text)
            return

        def rows() -> Iterator[Row]:
            return map(self._unless_remark, self._renamed(read())) if separator else self._renamed(read())

        def declared(name: str) -> str | None:
            if named := find_column(self.types, name):
                return self.types[named]
            return "text" if not separator or self._is_text(name) else None

        readings = columns.choose_readings(source, rows(), declared, (self.dates, self.decimal), separator)
        for row in rows():
            values = {n: cell for n, cell in row.values.items() if cell != "" or not separator or self._is_text(n)}
            try:
                yield row if row.error else Row(row.line, columns.convert(values, readings))
            except InputError as error:
                yield replace(row, error=str(error))

    def _unless_remark(self, row: Row) -> Row:
        """A row of units or of totals is no document, and must have no say in its columns' types."""
        if row.error or not (column := find_column(row.values, *self.fields.id_columns)):
            return row
        if not row.values[column]:
            return replace(row, error=f"its {column!r} is empty")
        if _TOTAL.fullmatch(row.values[column]) and not any(
            cell for name, cell in row.values.items() if name != column and self._is_text(name)
        ):
            return replace(row, error="it is a row of totals, with no text")
        return row

    def _is_text(self, name: str) -> bool:
        return find_column((self.fields.id, "_id", *self.text_fields), name) is not None


def read_documents(
    *paths: Location, rejected: Callable[[Source, Row], object] | None = None, **options: Any
) -> Iterator[Document]:
    """Streams the documents of files and folders, for `HybridIndex.add`. `options` are the fields of `Reader`.

    A bad row goes to `rejected`. Without that, the good rows are all given, and then `InputError` is raised.
    """
    reader = Reader(**options)
    sources = [source for path in paths for source in find_sources(path, reader.format)]

    def documents() -> Iterator[Document]:
        bad, first = 0, ""
        for source, row in reader.rows(sources):
            if not row.error:
                yield row.values
            elif rejected:
                rejected(source, row)
            else:
                bad, first = bad + 1, first or f"{source}, line {row.line}: {row.error}."
        if bad:
            raise InputError(first + f" In all, {bad:,} rows were bad." * (bad > 1) + " The other rows were read.")

    return documents()
