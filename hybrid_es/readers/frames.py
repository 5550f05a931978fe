"""DataFrames and Parquet, as plain documents. No dataframe library is imported until one is in use."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any
from uuid import UUID

from hybrid_es.core.documents import Document
from hybrid_es.core.errors import InputError
from hybrid_es.readers.fields import Fields
from hybrid_es.readers.names import find_column
from hybrid_es.readers.sources import Row, Source

_SLICE = 1000


def _is(value: object, module: str, *kinds: str) -> bool:
    return any(isinstance(value, getattr(sys.modules.get(module), kind, ())) for kind in kinds)


def is_frame(value: object) -> bool:
    """Whether this is a pandas or Polars DataFrame, or an Arrow table."""
    return _is(value, "pandas", "DataFrame") or _is(value, "polars", "DataFrame") or _is(value, "pyarrow", "Table")


def _plain(value: Any) -> Any:
    """In JSON's types, with None for each library's own way to say that a value is missing."""
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, dict):
        return {str(name): plain for name, inner in value.items() if (plain := _plain(inner)) is not None}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "tolist"):
        return _plain((value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist())
    return str(value) if isinstance(value, UUID) else value


def _values(records: Iterable[dict[Any, Any]], text_fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A missing value is left out, but a missing text is blank: its row is still a document."""
    for record in records:
        values = _plain(record)
        missing = [str(name) for name in record if str(name) not in values]
        yield values | {column: "" for field in text_fields if (column := find_column(missing, field))}


def _records(frame: Any) -> Iterator[dict[Any, Any]]:
    pandas = _is(frame, "pandas", "DataFrame")
    if pandas and not frame.columns.is_unique:
        raise InputError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
    for start in range(0, len(frame), _SLICE):
        if pandas:
            part = frame.iloc[start : start + _SLICE]
            named = [name for name in part.index.names if name is not None and name not in part.columns]
            yield from (part.reset_index(named) if named else part).to_dict("records")
        else:
            part = frame.slice(start, _SLICE)
            yield from part.to_dicts() if hasattr(part, "to_dicts") else part.to_pylist()


def read_frame(
    frame: Any, *, id_field: str = "id", text_fields: Sequence[str] = ("title", "text")
) -> Iterator[Document]:
    """One document for each row, in order. A pandas index counts as a column if it has a name."""
    return map(Fields(id_field, text_fields, (id_field, "_id")).shape, _values(_records(frame), text_fields))


def read_parquet(source: Source, file: IO[bytes], text_fields: Sequence[str]) -> Iterator[Row]:
    """A row's `line` is its number, from 1."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"Reading {source} needs pyarrow. Run: pip install 'hybrid-es[parquet]'") from None
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        columns = [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]
        batches = table.iter_batches(_SLICE, columns=columns, use_threads=False)
        records = (record for batch in batches for record in batch.to_pylist(maps_as_pydicts="lossy"))
        yield from (Row(number, values) for number, values in enumerate(_values(records, text_fields), 1))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {source} as Parquet: {error}") from None
