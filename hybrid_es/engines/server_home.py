"""An index's life on a server.

An index of ours is an alias over `NAME.GENERATION`, with its settings in that mapping's `_meta`. An attached index
is never written: its settings are in a local file, or in the companion index `hybrid_es.NAME`.
"""

from __future__ import annotations

import base64
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from hybrid_es.core.documents import RESERVED
from hybrid_es.core.errors import (
    AccessError,
    EngineError,
    HybridError,
    IndexExistsError,
    IndexNotFoundError,
    InputError,
)
from hybrid_es.core.files import disk_errors, read_json, write_json
from hybrid_es.core.settings import Settings
from hybrid_es.engines import server_dsl as dsl
from hybrid_es.engines import server_vectors
from hybrid_es.engines.server import ServerEngine, concrete_name, mapped_fields
from hybrid_es.engines.transport import Transport, lines, path

log = logging.getLogger(__name__)


class ServerHome:
    def __init__(self, name: str, data_dir: Path, server: Transport) -> None:
        self.name, self._data_dir, self._server = name, data_dir, server
        self.description = f"server at {server.hosts}"
        self._companion = f"{RESERVED}.{name}"
        self._staging = f"{name}.{RESERVED}-next"

    @cached_property
    def place(self) -> str:
        """The cluster's uuid, or its address where we may not ask."""
        try:
            identity = self._server.request("GET", path(filter_path="cluster_uuid")).get("cluster_uuid")
        except EngineError as error:
            if error.status not in (403, 404):
                raise
            identity = None
        return xxhash.xxh3_64_hexdigest((identity or self._server.hosts).encode())

    @property
    def _local(self) -> Path:
        return self._data_dir / "attached" / self.place / f"{self.name}.json"

    def _meta(self, name: str) -> dict[str, Any] | None:
        """Our settings in an index's mapping; {} if it has none, and None if there is no such index."""
        try:
            indices = self._server.request("GET", path(name, "_mapping", filter_path=f"*.mappings._meta.{RESERVED}"))
        except IndexNotFoundError:
            return None
        metas = ((index, body["mappings"]["_meta"][RESERVED]) for index, body in indices.items())
        return next(
            (meta for index, meta in metas if index in (self._companion, f"{name}.{meta.get('generation')}")), {}
        )

    def read(self) -> Settings:
        own = self._meta(self.name)
        stored = own
        if not stored and self._local.exists():
            stored = read_json(self._local)
        if not stored:
            with suppress(AccessError):
                stored = self._meta(self._companion)
        if stored:
            return Settings.from_dict(stored, self.name)
        if own is None:
            raise IndexNotFoundError(f'There is no index "{self.name}" on the {self.description}.')
        raise IndexNotFoundError(
            f'"{self.name}" on the {self.description} is not a hybrid_es index. '
            f"To search it as it is, run: hybrid-es attach {self.name} --text-fields FIELD,..."
        )

    def check_free(self) -> None:
        if self._meta(self.name) is not None:
            raise IndexExistsError(
                f'Index "{self.name}" already exists on the {self.description}. Open it, or drop it.'
            )

    def create(self, settings: Settings) -> None:
        if settings.attached:
            self._attach(settings)
            return
        try:
            self._make(settings, self.name, {})
        except HybridError:
            self.check_free()  # an alias has one write index, so of two racing calls only one succeeds
            raise

    def _make(self, settings: Settings, alias: str, old: Mapping[str, Any]) -> None:
        dsl.check_template(settings.bm25_query)
        asked = self._server.request("GET", path()) if server_vectors.is_served("dense", settings) else {}
        opensearch = asked.get("version", {}).get("distribution") == "opensearch"
        body = dsl.index_body(settings, old.get("mappings", {}).get("properties", {}), opensearch)
        kept = ("number_of_replicas", "auto_expand_replicas", "refresh_interval", "mapping", "analysis")
        body["settings"]["index"] |= {k: v for k, v in old.get("settings", {}).get("index", {}).items() if k in kept}
        body["aliases"] = {alias: {"is_write_index": True}}
        self._server.request("PUT", path(concrete_name(self.name, settings)), body)

    def resolve(self, settings: Settings) -> Settings:
        dsl.check_template(settings.bm25_query)
        if self._meta(self.name):
            raise InputError(f'"{self.name}" is already a hybrid_es index. Open it instead of attaching to it.')
        fields = mapped_fields(self._server, self.name)
        if unknown := [field for field in settings.boosts if field not in fields]:
            texts = ", ".join(name for name, mapping in fields.items() if mapping.get("type") == "text")
            raise InputError(
                f'Index "{self.name}" has no field {unknown[0]!r}. Its text fields are: {texts or "none"}.'
            )
        for field in () if settings.bm25_query else settings.boosts:
            kind = fields[field].get("type", "")
            if re.search("vector|binary|semantic|object|nested", kind) or fields[field].get("index") is False:
                raise InputError(f"BM25 cannot search {field!r}, a {kind} field with no words indexed.")
        sources = []
        for field in settings.embedded_fields:
            if field not in fields and not any(field.startswith(name + ".") for name in fields):
                raise InputError(f'Index "{self.name}" has no field {field!r} to embed.')
            copied = [name for name, mapping in fields.items() if field in mapping.get("copy_to", ())]
            sources += [fields.get(field, {}).get("source", field), *copied]
        return replace(settings, embed_fields=list(dict.fromkeys(sources)))

    def _attach(self, settings: Settings) -> None:
        if settings.companion and self._meta(self._companion) is None:
            mappings = {"dynamic": False, "properties": {"encoding": {"type": "binary"}}}
            self._server.request("PUT", path(self._companion), {"mappings": mappings})
        self.save(settings)

    def save(self, settings: Settings) -> None:
        if settings.attached and not settings.companion:
            with disk_errors(self._data_dir):
                write_json(self._local, settings.to_dict())
            return
        index = self._companion if settings.attached else concrete_name(self.name, settings)
        others = self._server.request("GET", path(index, "_mapping"))[index]["mappings"].get("_meta", {})
        self._server.request("PUT", path(index, "_mapping"), {"_meta": {**others, RESERVED: settings.to_dict()}})
        self._local.unlink(missing_ok=True)

    def engine(self, settings: Settings) -> ServerEngine:
        return ServerEngine(self._server, self.name, settings)

    def _index(self, alias: str) -> tuple[str, dict[str, Any]]:
        """The index of ours behind an alias."""
        indices = self._server.request("GET", path(alias))
        ours = [name for name in indices if re.fullmatch(re.escape(self.name) + r"\.[0-9a-f]{12}", name)]
        if len(ours) != 1 or len(indices) != 1:
            raise InputError(f'The alias "{alias}" points at indices that are not ours: {", ".join(indices)}.')
        return ours[0], indices[ours[0]]

    def _unstage(self) -> None:
        with suppress(IndexNotFoundError):
            self._server.request("DELETE", path(self._index(self._staging)[0]))

    def _unblock(self, index: str) -> None:
        with suppress(IndexNotFoundError):
            self._server.persist("PUT", path(index, "_settings"), {"index.blocks.write": None})

    def stage(self, settings: Settings) -> ServerEngine:
        old: dict[str, Any] = {}
        if self._meta(self.name) is not None:
            index, old = self._index(self.name)
            self._unblock(index)
        self._unstage()
        self._make(settings, self._staging, old)
        return ServerEngine(self._server, self.name, settings, self._staging)

    @contextmanager
    def blocked(self, settings: Settings) -> Iterator[None]:
        index = concrete_name(self.name, settings)
        try:
            if not self._server.request("PUT", path(index, "_block", "write")).get("shards_acknowledged"):
                raise EngineError(f'Writes to "{self.name}" could not be paused on every shard. Nothing was changed.')
            yield
        finally:
            self._unblock(index)

    def swap(self, settings: Settings) -> None:
        new = concrete_name(self.name, settings)
        aliases: dict[str, Any] = {self.name: {"is_write_index": True}}
        actions: list[dict[str, Any]] = [{"remove": {"index": new, "alias": self._staging}}]
        if self._meta(self.name) is not None:
            old, described = self._index(self.name)
            aliases = described["aliases"]
            actions.append({"remove_index": {"index": old}})
        actions += [{"add": {"index": new, "alias": alias, **options}} for alias, options in aliases.items()]
        self._server.request("POST", path("_aliases"), {"actions": actions})

    def drop(self) -> None:
        settings = self.read()
        if settings.companion:
            self._server.request("DELETE", path(self._companion))
        elif settings.attached:
            self._local.unlink()
        else:
            self._unstage()
            self._server.request("DELETE", path(concrete_name(self.name, settings)))

    def shared_encodings(self, digests: Sequence[bytes]) -> dict[bytes, bytes]:
        """What other machines have put in the companion index."""
        docs = self._server.request("POST", path(self._companion, "_mget"), {"ids": [d.hex() for d in digests]})["docs"]
        return {bytes.fromhex(d["_id"]): base64.b64decode(d["_source"]["encoding"]) for d in docs if d.get("found")}

    def share_encodings(self, encodings: Mapping[bytes, bytes]) -> None:
        if self._meta(self._companion) is None:  # a write would create it again
            raise IndexNotFoundError(f'"{self.name}" was dropped while its documents were being encoded.')
        body = b"".join(
            lines({"index": {"_id": digest.hex()}}, {"encoding": base64.b64encode(encoding).decode()})
            for digest, encoding in encodings.items()
        )
        try:
            self._server.request("POST", path(self._companion, "_bulk", filter_path="errors"), body)
        except AccessError as error:  # a replica may only have the right to read
            log.info("Could not share encodings: %s", error)

    def close(self) -> None:
        self._server.close()
