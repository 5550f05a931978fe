"""Documents: their ids, keys, fields and text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import orjson

from hybrid_es.core.errors import InputError

Document = dict[str, Any]

RESERVED = "hybrid_es"
MAX_ID_BYTES = 512
MAX_DOCUMENT_BYTES = 20_000_000
MAX_NESTING = 20
_SEPARATOR = "\x1f"


def to_id(value: object) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str) or not value:
        raise InputError(f"an id must be a non-empty string or an integer, not {value!r:.80}")
    if not value.isprintable() and any(c in "\0\x1f" or "\ud800" <= c <= "\udfff" for c in value):
        raise InputError(f"the id {value!r:.80} holds a control character")
    if len(value.encode()) > MAX_ID_BYTES:
        raise InputError(f"the id {value[:40]!r}... is longer than {MAX_ID_BYTES} bytes")
    return value


def to_ids(values: Any) -> list[str]:
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InputError(f"Expected a list of ids, not {values!r:.80}. For one id, pass [id].")
    return list(dict.fromkeys(map(to_id, values)))


def make_key(id: str, routing: str = "", index: str = "") -> str:
    """What tells documents apart: routing and aliases allow one id twice. Keys sort as their ids do."""
    return _SEPARATOR.join((id, routing, index)) if routing or index else id


def split_key(key: str) -> list[str]:
    """Returns id, routing and index."""
    return key.rsplit(_SEPARATOR, 2) if _SEPARATOR in key else [key, "", ""]


def id_of(key: str) -> str:
    return split_key(key)[0]


def _plain(value: Any) -> object:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist()


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        raise InputError(f"it cannot be written as JSON: {error}") from None


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every scalar with its dotted path, as Elasticsearch sees them: lists are flat, and nulls are absent."""
    if depth > MAX_NESTING:
        raise InputError(f"{path!r:.80} is nested more than {MAX_NESTING} deep")
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, f"{path}.{name}" if path else name, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, path, depth + 1)
    elif value is not None:
        yield path, value


def values_at(value: Any, path: str) -> list[Any]:
    """The values under a dotted path, whether it is spelled with nesting or with dots in a name."""
    if isinstance(value, list):
        return [found for inner in value for found in values_at(inner, path)]
    if not path:
        return [] if isinstance(value, dict) else [value]
    if not isinstance(value, dict):
        return []
    found = values_at(value[path], "") if path in value else []
    for cut in (i for i, c in enumerate(path) if c == ".") if "." in path else ():
        if path[:cut] in value:
            found += values_at(value[path[:cut]], path[cut + 1 :])
    return found


def field_text(document: Document, field: str) -> str:
    value = document.get(field)
    if isinstance(value, str) and "." not in field:
        return value
    return " ".join(str(value) for value in values_at(document, field) if value is not None)


def text_of(document: Document, fields: Sequence[str]) -> str:
    return " ".join(text for field in fields if (text := field_text(document, field)))


def pick(document: Document, fields: Sequence[str], prefix: str = "") -> Document:
    """The part of a document that these paths or `*` patterns name."""
    picked: Document = {}
    for name, value in document.items():
        path = prefix + name
        if any(fnmatchcase(path, field) or path.startswith(field + ".") for field in fields):
            picked[name] = value
        elif isinstance(value, dict) and (inner := pick(value, fields, path + ".")):
            picked[name] = inner
        elif isinstance(value, list):
            parts = [part for item in value if isinstance(item, dict) and (part := pick(item, fields, path + "."))]
            if parts:
                picked[name] = parts
    return picked
