"""The rows that were not stored, each with its file, line and cause."""

from __future__ import annotations

import json
from pathlib import Path
from typing import IO, Any

from hybrid_es.readers.sources import Row, Source, printable
from hybrid_es.readers.tables import write_csv

_COLUMNS = ("file", "line", "id", "cause", "row")
_SHOWN = 3


def _text(value: Any) -> str:
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr))


class Rejects:
    """They wait in `spool`, so that a place that cannot be written to never stops a load."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self.count = 0
        self.first: list[str] = []

    def add(self, source: Source, row: Row, id: Any = None) -> None:
        entry = (str(source), row.line, id, row.error, row.values or row.raw)
        self._spool.write(_text(dict(zip(_COLUMNS, entry, strict=True))) + "\n")
        self.count += 1
        if self.count <= _SHOWN:
            self.first.append(f"{source}, line {row.line}: {printable(row.error or '').removesuffix('.')}.")

    def save(self, path: Path) -> None:
        """As JSONL, or as CSV if that is the file's suffix."""
        self._spool.seek(0)
        if path.suffix.lower() == ".csv":
            entries = (json.loads(line).values() for line in self._spool)
            write_csv(path, _COLUMNS, ([v if isinstance(v, int | None) else _text(v) for v in e] for e in entries))
        else:
            with path.open("w", encoding="utf-8") as file:
                file.writelines(self._spool)
