"""A server types a field by its first value. One that began as "" or "n/a" would order numbers and dates as words."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from hybrid_es.core.documents import leaves
from hybrid_es.core.errors import AccessError, InputError
from hybrid_es.core.filters import looks_like_date
from hybrid_es.engines import server_dsl as dsl
from hybrid_es.engines.base import Item
from hybrid_es.engines.transport import Transport, path

log = logging.getLogger(__name__)


class Subfields:
    def __init__(self, server: Transport, alias: str) -> None:
        self._server, self._mapping = server, path(alias, "_mapping")
        self._checked: set[tuple[str, str]] = set()

    def add_for(self, written: Sequence[Item]) -> bool:
        """Adds a subfield to each keyword that now holds a number or a date. If so, write the items again."""
        wanted = {
            (name, "date" if isinstance(value, str) else "number")
            for item in written
            for name, value in leaves(item.document)
            if type(value) in (int, float) or looks_like_date(value)
        }
        if not (wanted := wanted - self._checked):
            return False
        fields, added = dsl.fields_in(self._server.persist("GET", self._mapping, None)), False
        for name, kind in sorted(pair for pair in wanted if pair[0] in fields):
            if fields[name].get("type") == "keyword" and f"{name}.{kind}" not in fields:
                try:
                    self._server.persist("PUT", self._mapping, {"properties": {name: dsl.keyword_with(kind)}})
                    added = True
                except (AccessError, InputError) as error:
                    log.warning("Each %s in %r will be compared as text: %s", kind, name, error)
            self._checked.add((name, kind))
        return added
