"""Bulk writes to an index of ours: every item is stored, retried or reported."""

from __future__ import annotations

import base64
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import orjson

from hybrid_es.core.documents import RESERVED, split_key
from hybrid_es.core.errors import EngineError, HybridError, MovedError
from hybrid_es.core.settings import Settings
from hybrid_es.engines import server_vectors, transport
from hybrid_es.engines.base import NOT_YOURS, Guard, Item, Record
from hybrid_es.engines.server_fields import Subfields
from hybrid_es.engines.transport import TRANSIENT, Transport, backoff, describe, lines, path, steadily

log = logging.getLogger(__name__)
_Lines = Callable[[str, dict[str, Any]], bytes | None]


def _address(key: str) -> dict[str, Any]:
    id, routing, _ = split_key(key)
    return {"_id": id, "routing": routing} if routing else {"_id": id}


class ServerWrites:
    """Writes go to `alias`, so that they can never create an index. `concrete` is where they should land."""

    def __init__(self, server: Transport, alias: str, concrete: str, settings: Settings) -> None:
        self._server, self._alias, self._concrete, self._settings = server, alias, concrete, settings
        self._subfields = Subfields(server, alias)

    def _ours(self, key: str, digest: bytes, encoding: bytes) -> dict[str, Any]:
        ours = {"key": key, "encoding": base64.b64encode(digest + encoding).decode()}
        return ours | server_vectors.fields(self._settings, encoding)

    def _current(self, keys: Sequence[str], source: bool) -> dict[str, Any]:
        options: dict[str, Any] = {"_source_excludes": RESERVED} if source else {"_source": False}
        target = path(self._alias, "_mget", **options)
        docs = self._server.persist("POST", target, {"docs": list(map(_address, keys))})["docs"] if keys else []
        return {key: doc for key, doc in zip(keys, docs, strict=True) if doc.get("found") or "error" in doc}

    def versions(self, keys: Sequence[str]) -> dict[str, int]:
        found = self._current(keys, False).items()
        return {key: doc["_seq_no"] for key, doc in found if "error" not in doc and doc["_index"] == self._concrete}

    def _conditions(self, keys: Sequence[str], guard: Guard | None) -> dict[str, dict[str, Any]]:
        """For the keys that the guard allows: what must still hold when the write lands."""
        conditions: dict[str, dict[str, Any]] = {key: {} for key in keys}
        for key, doc in self._current(keys, True).items() if guard else ():
            if "error" in doc:
                raise self._server.failure(503, doc["error"])
            if guard and guard(doc["_source"]):
                conditions[key] = {"if_seq_no": doc["_seq_no"], "if_primary_term": doc["_primary_term"]}
            else:
                del conditions[key]
        return conditions

    def _bulk(self, keys: Sequence[str], guard: Guard | None, render: _Lines) -> dict[str, Any]:
        """The final reply to each item that the guard allows."""
        replies: dict[str, Any] = {}
        fields = ",".join(f"items.*.{name}" for name in ("_index", "_seq_no", "status", "error"))
        target = path(self._alias, "_bulk", refresh=True, require_alias=True, filter_path=fields)
        for _ in backoff(transport.PATIENCE):
            conditions = steadily(partial(self._conditions, keys, guard))
            sent = {key: text for key, asked in conditions.items() if (text := render(key, asked))}
            for key in set(keys) - set(sent):
                replies.pop(key, None)
            items = self._server.persist("POST", target, b"".join(sent.values()))["items"] if sent else []
            replies |= {key: next(iter(item.values())) for key, item in zip(sent, items, strict=True)}
            kinds = {key: describe(replies[key]["error"])[0] for key in sent if "error" in replies[key]}
            if "index_not_found_exception" in kinds.values():
                raise MovedError(f'Index "{self._alias}" was rebuilt or dropped.')
            keys = [
                key
                for key, kind in kinds.items()
                if replies[key]["status"] in (*TRANSIENT, 409) or kind == "cluster_block_exception"
            ]
            if not keys:
                break
            log.info("Retrying %d writes to %s: %s", len(keys), self._alias, kinds[keys[0]])
        return replies

    def write(self, items: Sequence[Item], guard: Guard | None = None) -> list[int | str]:
        by_key = {item.key: item for item in items}

        def render(key: str, condition: dict[str, Any]) -> bytes:
            item = by_key[key]
            source = item.source
            if self._settings.id_field == "_id":  # the server refuses it in a document, and gives it back itself
                source = orjson.dumps({name: value for name, value in item.document.items() if name != "_id"})
            ours = orjson.dumps({RESERVED: self._ours(key, item.digest, item.encoding)})
            action = {"create" if guard and not condition else "index": _address(key) | condition}
            return lines(action) + (ours if source == b"{}" else source[:-1] + b"," + ours[1:]) + b"\n"

        replies = self._bulk(list(by_key), guard, render)
        if self._subfields.add_for(items):
            replies = self._bulk(list(by_key), guard, render)
        if any("error" not in reply and reply["_index"] != self._concrete for reply in replies.values()):
            raise MovedError(f'Index "{self._alias}" was rebuilt.')
        outcomes = (replies.get(key, {"error": NOT_YOURS}) for key in by_key)
        return [describe(reply["error"])[1] if "error" in reply else reply["_seq_no"] for reply in outcomes]

    def delete(self, keys: Sequence[str], guard: Guard | None = None) -> dict[str, int]:
        def render(key: str, condition: dict[str, Any]) -> bytes | None:
            return None if guard and not condition else lines({"delete": _address(key) | condition})

        replies = self._bulk(keys, guard, render)
        if failed := [(key, reply) for key, reply in replies.items() if "error" in reply]:
            key, reply = failed[0]
            reason = describe(reply["error"])[1]
            raise EngineError(f"{len(failed)} deletes failed, the first of them {key!r}: {reason}", reply["status"])
        return {key: reply["_seq_no"] for key, reply in replies.items() if reply["status"] == 200}

    def repair(self, records: Sequence[Record]) -> None:
        body = b""
        for key, seq, term, _, digest, encoding in records:
            action = _address(key) | {"if_seq_no": seq, "if_primary_term": term}
            body += lines({"update": action}, {"doc": {RESERVED: self._ours(key, digest or b"", encoding or b"")}})
        try:
            self._server.request("POST", path(self._alias, "_bulk", require_alias=True, filter_path="errors"), body)
        except HybridError as error:  # a searcher need not have the right to write
            log.info("Could not store %d repaired encodings: %s", len(records), error)
