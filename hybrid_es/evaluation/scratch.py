"""A throwaway copy of an index, for experiments that must not touch the live one."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hybrid_es.core.documents import Document, values_at
from hybrid_es.core.errors import HybridError, IndexNotFoundError, InputError
from hybrid_es.core.settings import new_generation
from hybrid_es.evaluation.collection import Collection
from hybrid_es.index.handle import HybridIndex
from hybrid_es.index.options import Connection, check_names

log = logging.getLogger(__name__)

PREFIX = "hybrid_es-scratch-"
_ID = "hybrid_es_id"


class Scratch(NamedTuple):
    copy: HybridIndex
    folder: Path


def check_copyable(index: HybridIndex, *collections: Collection | None) -> None:
    queries = (query for collection in collections if collection for query in collection.queries.values())
    if index.settings.attached and any(query.filter or query.routing for query in queries):
        raise InputError(
            f'A copy of "{index.name}" has neither its mapping nor its routing, so a filter could match other '
            "documents there. Use queries with no filter and no routing."
        )


def documents(index: HybridIndex, only: Container[str] | None = None) -> Iterator[Document]:
    """The documents to copy. Those with no text at all can be found by no leg, and are left out."""
    fields = index.settings.read_fields
    for id, document in index.export():
        if (only is None or id in only) and any(values_at(document, field) for field in fields):
            yield {**document, _ID: id}


@contextmanager
def scratch(index: HybridIndex, url: str | None, connection: Mapping[str, Any], **changes: Any) -> Iterator[Scratch]:
    """An empty index with the settings of `index`, but for `changes`. It is removed however the block ends.

    It is embedded unless a server is given. Then it has the embedded engine's k1 and b, and no `bm25_query`.
    """
    check_names(connection, Connection)
    settings, name = index.settings, PREFIX + new_generation()
    kept = ["text_fields", "embed_fields", "language", "windows"]
    if url or connection:
        kept += ["k1", "b", "shards", *["bm25_query"] * (not settings.attached)]
    options: Any = {option: getattr(settings, option) for option in kept} | changes | dict(connection)
    with tempfile.TemporaryDirectory(prefix=PREFIX) as folder:
        try:
            with HybridIndex.create(name, url, folder, id_field=_ID, follow=False, **options) as copy:
                yield Scratch(copy, Path(folder))
        finally:
            try:
                HybridIndex.drop(name, url, folder, **connection)
            except IndexNotFoundError:
                pass  # it was never made
            except HybridError as error:  # raising it would hide the error that brought us here
                log.warning("The scratch index %s may be left over: %s Run: hybrid-es drop %s", name, error, name)
