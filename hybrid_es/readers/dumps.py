"""Takes documents out of their wrapping: elasticdump lines, search responses, bulk requests and `{"data": [...]}`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from hybrid_es.core.documents import RESERVED
from hybrid_es.readers.fields import Fields
from hybrid_es.readers.names import find_column
from hybrid_es.readers.sources import Row

_WRAPPERS = ("hits", "data", "documents", "docs", "items", "records", "results", "rows", "corpus")
_ACTIONS = ("index", "create", "update", "delete")


def _with_id(metadata: dict[str, Any], document: dict[str, Any]) -> dict[str, Any]:
    """Less our own stored encodings, which a dump of an index of ours holds."""
    id = {"_id": metadata["_id"]} if "_id" in metadata else {}
    return {**id, **{name: value for name, value in document.items() if name != RESERVED}}


def _action(values: dict[str, Any]) -> str | None:
    name = next(iter(values)) if len(values) == 1 else None
    return name if name in _ACTIONS and isinstance(values[name], dict) else None


def _contents(values: dict[str, Any], fields: Fields) -> list[Any] | None:
    """The documents inside an object that is not one itself."""
    inner = values["hits"] if isinstance(values.get("hits"), dict) else values
    lists = [value for name in _WRAPPERS if isinstance(value := inner.get(name), list)]
    return lists[0] if len(lists) == 1 and not find_column(values, fields.id, "_id", *fields.text) else None


def _hit(line: int, value: Any) -> Row:
    if not isinstance(value, dict):
        return Row(line, {}, "an item of its list is not a JSON object", str(value))
    return Row(line, _with_id(value, value["_source"]) if isinstance(value.get("_source"), dict) else value)


def unwrap(rows: Iterable[Row], fields: Fields) -> Iterator[Row]:
    waiting: Row | None = None  # a bulk action, whose document is on the next line
    for row in rows:
        action = _action(row.values)
        if waiting and action:
            yield Row(waiting.line, waiting.values, "no document follows this bulk action")
        if action == "delete":
            yield Row(row.line, row.values, "a bulk delete is not a document. Use hybrid-es delete")
        elif row.error:
            yield row
        elif waiting and not action:
            [(kind, metadata)] = waiting.values.items()
            partial = "a bulk update is not a whole document" if kind == "update" else None
            yield Row(row.line, _with_id(metadata, row.values), partial)
        elif not action:
            contents = _contents(row.values, fields)
            yield from (_hit(row.line, value) for value in ([row.values] if contents is None else contents))
        waiting = row if action not in (None, "delete") else None
    if waiting:
        yield Row(waiting.line, waiting.values, "no document follows this bulk action")
