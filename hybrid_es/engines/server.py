"""The server engine: Elasticsearch or OpenSearch."""

from __future__ import annotations

import binascii
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from hybrid_es.core.analysis import analyzer
from hybrid_es.core.documents import RESERVED, Document, make_key, split_key
from hybrid_es.core.encoding import Floats, Ints, Sparse
from hybrid_es.core.errors import AccessError, DeadlineError, EngineError, InputError, MovedError
from hybrid_es.core.filters import Filter, all_of
from hybrid_es.core.settings import Settings
from hybrid_es.engines import server_dsl as dsl
from hybrid_es.engines import server_vectors as vectors
from hybrid_es.engines.base import Bm25Query, Partition, Record, Run, Summary, ranked, seq_range
from hybrid_es.engines.server_writes import ServerWrites
from hybrid_es.engines.transport import Transport, describe, lines, path, steadily

_PAGE = 10_000
_CLAUSE_BUDGET = 800  # of the 1,024 that a server allows by default
_HEALTH = "timed_out,_shards.failed,_shards.failures"
_NAMES = "hits.hits._id,hits.hits._index,hits.hits._routing"


def concrete_name(name: str, settings: Settings) -> str:
    return f"{name}.{settings.generation}"


def mapped_fields(server: Transport, name: str) -> dict[str, Any]:
    return dsl.fields_in(server.request("GET", path(name, "_mapping")))


class ServerEngine(ServerWrites):
    """`target` is the alias or index that requests go to; `name` is the index's own name."""

    remote = True

    def __init__(self, server: Transport, name: str, settings: Settings, target: str | None = None) -> None:
        super().__init__(server, target or name, concrete_name(name, settings), settings)
        self._primaries: tuple[float, dict[tuple[str, int], str]] = (0.0, {})

    # Requests

    def _checked(self, reply: dict[str, Any]) -> dict[str, Any]:
        if reply.get("timed_out"):
            raise DeadlineError("The server timed out before every shard had answered.")
        if (shards := reply.get("_shards", {})).get("failed"):
            kind, reason = describe((shards.get("failures") or [{}])[0].get("reason", "no reason was given"))
            if kind == "security_exception":  # rights on an alias alone do not reach its shards
                raise self._server.failure(403, reason)
            raise EngineError(f"{shards['failed']} shards failed: {reason}", 503, kind)
        return reply

    def _search(
        self, body: dict[str, Any], wanted: str | None, deadline: float | None, preference: str | None = None
    ) -> Any:
        """`wanted` trims the reply. Where it is mostly documents, trimming costs the server more than it saves."""
        body = {"track_total_hits": False, **body}
        target = path(
            self._alias, "_search", preference=preference, allow_partial_search_results=False,
            filter_path=wanted and f"{_HEALTH},{wanted}",
        )  # fmt: skip
        return steadily(lambda: self._checked(self._server.request("POST", target, body, deadline=deadline)))

    def _hits(
        self, body: dict[str, Any], wanted: str | None, deadline: float | None, preference: str | None = None
    ) -> list[Any]:
        return list(self._search(body, wanted, deadline, preference).get("hits", {}).get("hits", []))

    def _query(self, filter: Filter | None, scored: dict[str, Any] | None = None, at: Partition | None = None) -> Any:
        clauses = [] if filter is None else [filter if self._settings.attached else dsl.widen(filter)]
        clauses += [{"term": {"_index": at.index_name}}] if at else []
        return {"bool": {"must": scored or [], "filter": clauses}}

    def _key(self, hit: dict[str, Any]) -> str:
        return make_key(hit["_id"], hit.get("_routing", ""), hit["_index"] if self._settings.attached else "")

    def _document(self, hit: dict[str, Any]) -> Document:
        source: Document = hit.get("_source", {})
        return {"_id": hit["_id"], **source} if self._settings.id_field == "_id" else source

    def _documents(self, query: Any, size: int, fields: Sequence[str] | None, deadline: float | None) -> list[Any]:
        source = False if fields is not None and not fields else {"includes": fields or [], "excludes": [RESERVED]}
        return self._hits({"query": query, "size": size, "_source": source}, None, deadline)

    # Searching

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return mapped_fields(self._server, self._alias) if self._settings.attached else {}

    @cached_property
    def _groups(self) -> dict[tuple[str, ...], list[str]]:
        groups: dict[tuple[str, ...], list[str]] = {}
        for field, boost in self._settings.boosts.items():
            groups.setdefault(self._fields.get(field, {}).get("nested", ()), []).append(f"{field}^{boost}")
        return groups

    def _top(self, scored: dict[str, Any], size: int, filter: Filter | None, deadline: float | None) -> Run:
        body = {"query": self._query(filter, scored), "size": size}
        # Replicas score differently. One query always goes to the same ones, and different queries spread out.
        preference = xxhash.xxh32_hexdigest(lines(scored))
        if not self._settings.attached:  # doc values are twice as fast to read as `_id`, and break ties
            quick = {**body, "stored_fields": "_none_", "sort": ["_score", dsl.KEY_FIELD]}
            pairs = [hit["sort"] for hit in self._hits(quick, "hits.hits.sort", deadline, preference)]
            if len(run := {key: score for score, key in pairs if key is not None}) == len(pairs):
                return run
        hits = self._hits({**body, "_source": False}, f"{_NAMES},hits.hits._score", deadline, preference)
        return ranked({self._key(hit): hit["_score"] for hit in hits})

    def _shortened(self, text: str, budget: int) -> str:
        """A long query keeps its first distinct words that are not stop words."""
        if len(text) <= budget or len(spans := analyzer(self._settings.language).spans(text)) <= budget:
            return text
        return " ".join(list({term: text[start:end] for term, start, end in spans}.values())[:budget])

    def bm25(self, query: Bm25Query, size: int, filter: Filter | None, deadline: float | None) -> Run:
        budget = _CLAUSE_BUDGET // len(self._settings.boosts)
        while True:
            text, template = self._shortened(query.text, budget), self._settings.bm25_query
            scored = dsl.fill(template, {**query.params, "query": text}) if template else dsl.match(text, self._groups)
            if query.expansion:
                added = [dsl.match(words, self._groups, type="phrase", boost=w) for words, w in query.expansion.items()]
                # A template may hold conditions of its own, which the added words must not get round.
                scored = {"bool": {"must": scored, "should": added} if template else {"should": [scored, *added]}}
            try:
                return self._top(scored, size, filter, deadline)
            except (EngineError, InputError) as error:
                if budget < 16 or not re.search("too.many.(nested.)?clauses|maxClauseCount", str(error)):
                    raise
                budget //= 3  # the server's analyser or the template makes more clauses of a word than we thought

    @cached_property
    def _opensearch(self) -> bool:
        return bool(mapped_fields(self._server, self._alias).get(vectors.VECTOR, {}).get("type") == "knn_vector")

    def nearest(self, query: Floats | Sparse, size: int, filter: Filter | None, deadline: float | None) -> Run:
        within = all_of(filter, {"term": {"_index": self._concrete}})  # another generation may have another model
        if isinstance(query, Sparse):
            scored = vectors.dot_product(query)
        else:
            scored = vectors.knn(query, size, filter and dsl.widen(filter), self._opensearch)
        try:
            run = self._top(scored, size, within, deadline)
        except InputError:
            self.partitions()  # raises if the index was rebuilt
            raise
        if not run:
            self.partitions()
        return run if isinstance(query, Sparse) else {key: vectors.knn_to_dot(score) for key, score in run.items()}

    def phrase(self, text: str, size: int, filter: Filter | None, deadline: float | None) -> dict[str, Document]:
        sources = [self._fields.get(field, {}).get("source", field) for field in self._settings.boosts]
        query = self._query(filter, dsl.match(text, self._groups, type="phrase"))
        hits = self._documents(query, size, sources, deadline)
        return {self._key(hit): self._document(hit) for hit in hits}

    def _by_id(
        self, ids: Sequence[str], filter: Filter | None, fields: Sequence[str] | None, deadline: float | None
    ) -> dict[str, Document]:
        found: dict[str, Document] = {}
        for start in range(0, len(ids), 1000):
            some = ids[start : start + 1000]
            query = self._query(all_of({"ids": {"values": some}}, filter))
            if len(hits := self._documents(query, len(some) + 1, fields, deadline)) > len(some):  # an id twice
                hits = self._documents(query, _PAGE, fields, deadline)
            found |= {self._key(hit): self._document(hit) for hit in hits}
        return found

    def fetch(
        self, keys: Sequence[str], filter: Filter | None, fields: Sequence[str] | None, deadline: float | None
    ) -> dict[str, Document]:
        parts = list(map(split_key, keys))
        routings = {routing for _, routing, _ in parts}
        routed = None if "" in routings else {"terms": {"_routing": sorted(routings)}}
        found = self._by_id(list({id for id, _, _ in parts}), all_of(filter, routed), fields, deadline)
        if len(documents := {key: found[key] for key in keys if key in found}) in (len(keys), len(found)):
            return documents
        # Just after an alias has moved, our keys still name the index that it left.
        current = {partition.index_name for partition in self._partitions()}
        moved = {tuple(split_key(key)[:2]): document for key, document in found.items() if key not in documents}
        for key, (id, routing, index) in zip(keys, parts, strict=True):
            if index and index not in current and (id, routing) in moved:
                documents[key] = moved.pop((id, routing))
        return documents

    def get(self, ids: Sequence[str], filter: Filter | None) -> dict[str, Document]:
        return self._by_id(ids, filter, None, None)

    def count(self, filter: Filter | None, deadline: float | None = None) -> dict[str, int]:
        indices = {"indices": {"terms": {"field": "_index", "size": _PAGE}}}
        reply = self._search({"query": self._query(filter), "size": 0, "aggs": indices}, "aggregations", deadline)
        return {bucket["key"]: bucket["doc_count"] for bucket in _buckets(reply, "indices")}

    def keys(self, filter: Filter | None, deadline: float | None, partition: Partition | None = None) -> list[str]:
        keys: list[str] = []
        for at in [partition] if partition else self._partitions():
            body = {"query": self._query(filter, at=at), "size": _PAGE, "_source": False, "sort": ["_seq_no"]}
            while hits := self._hits(body, f"{_NAMES},hits.hits.sort", deadline, self._shard(at)):
                keys += map(self._key, hits)
                if len(hits) < _PAGE:
                    break
                body["search_after"] = hits[-1]["sort"]
        return list(dict.fromkeys(keys))  # a document that is updated meanwhile comes again

    def exact(self, field: str, clause: Callable[[str], Filter]) -> Filter:
        fields = mapped_fields(self._server, self._alias)
        if field not in fields:
            raise InputError(f"The index has no field named {field!r}.")
        names = [field, *(f"{field}.{subfield}" for subfield in fields[field].get("fields", ()))]
        exact = [name for name in names if not re.search("text|search_as_you_type|token_count", fields[name]["type"])]
        if not exact:
            raise InputError(f"{field!r} is a text field: it is split into words, and has no exact value to filter on.")
        return dsl.in_nested(clause(exact[0]), fields[field]["nested"])

    # Following

    def _shard(self, partition: Partition) -> str:
        """Copies refresh at different moments. Keeping to the primary's node stops new documents coming and going."""
        if time.monotonic() > self._primaries[0]:
            nodes = {}
            with suppress(AccessError, InputError):
                groups = self._server.request("GET", path(self._alias, "_search_shards", filter_path="shards"))
                copies = (copy for group in groups.get("shards", []) for copy in group)
                nodes = {(copy["index"], copy["shard"]): copy["node"] for copy in copies if copy["primary"]}
            self._primaries = (time.monotonic() + 60, nodes)
        node = self._primaries[1].get((partition.index_name, partition.shard))
        return f"_shards:{partition.shard}" + (f"|_prefer_nodes:{node}" if node else "")

    def refresh(self, *, required: bool = False) -> None:
        with suppress(*([] if required else [AccessError])):
            steadily(lambda: self._checked(self._server.request("POST", path(self._alias, "_refresh"))))

    def _partitions(self, patient: bool = False) -> list[Partition]:
        keys = ("uuid", "history.uuid", "number_of_shards", "disable_sequence_numbers")
        wanted = ",".join(f"*.settings.index.{key}" for key in keys)
        send = self._server.persist if patient else self._server.request
        indices = send("GET", path(self._alias, "_settings", filter_path=wanted), None)
        described = [(name, index["settings"]["index"]) for name, index in sorted(indices.items())]
        if not described or any("uuid" not in s or s.get("disable_sequence_numbers") == "true" for _, s in described):
            raise InputError(
                f'"{self._alias}" cannot be followed: the server shows no shards or sequence numbers for it. '
                "Elasticsearch Serverless, and indices with disable_sequence_numbers, are not supported."
            )
        # A snapshot that is restored over an index keeps its uuid, and changes its history's.
        return [
            Partition(name, s["uuid"] + s.get("history", {}).get("uuid", ""), shard)
            for name, s in described
            for shard in range(int(s["number_of_shards"]))
        ]

    def partitions(self, *, patient: bool = False) -> list[Partition]:
        partitions = self._partitions(patient)
        if not self._settings.attached and {partition.index_name for partition in partitions} != {self._concrete}:
            raise MovedError(f'Index "{self._alias}" was rebuilt.')
        return partitions

    def summaries(self, partitions: Sequence[Partition]) -> list[Summary]:
        """The server caches the answer until the shard changes, so an idle index costs it next to nothing."""
        newest = {"size": 1, "sort": [{"_seq_no": "desc"}], "_source": False, "seq_no_primary_term": True}
        body = b""
        for at in partitions:
            search = {**newest, "query": self._query(None, at=at), "track_total_hits": True, "aggs": _SUM}
            body += lines({"preference": self._shard(at), "request_cache": True}, search)

        def ask() -> list[Summary]:
            replies = self._server.request("POST", path(self._alias, "_msearch"), body)["responses"]
            return list(map(self._summary, replies))

        return steadily(ask) if body else []

    def _summary(self, reply: dict[str, Any]) -> Summary:
        if "error" in reply:
            raise self._server.failure(reply["status"], reply["error"])
        [hit] = self._checked(reply)["hits"]["hits"] or [{"_seq_no": 0, "_primary_term": 0}]
        total = reply.get("aggregations", {}).get("sum", {}).get("value", 0)
        return Summary(reply["hits"]["total"]["value"], total, hit["_seq_no"], hit["_primary_term"])

    def _aggregate(self, at: Partition, filter: Filter | None, aggregation: Any, deadline: float | None) -> list[Any]:
        body = {"query": self._query(filter, at=at), "size": 0, "aggs": {"result": aggregation}}
        wanted = "aggregations.result.buckets" + (".key" if "terms" in aggregation else "")
        return _buckets(self._search(body, wanted, deadline, self._shard(at)), "result")

    def histogram(self, partition: Partition, width: int) -> dict[int, tuple[int, int]]:
        histogram = {"histogram": {"field": "_seq_no", "interval": width, "min_doc_count": 1}, "aggs": _SUM}
        buckets = self._aggregate(partition, None, histogram, None)
        return {int(b["key"]) // width: (b["doc_count"], int(b["sum"]["value"])) for b in buckets}

    def seqs(self, partition: Partition, filter: Filter | None, deadline: float | None = None) -> Ints:
        terms = {"terms": {"field": "_seq_no", "size": _PAGE, "order": {"_key": "asc"}}}
        seqs: list[int] = []
        while True:
            page = self._aggregate(
                partition, all_of(filter, seq_range(seqs[-1] + 1) if seqs else None), terms, deadline
            )
            seqs += (bucket["key"] for bucket in page)
            if len(page) < _PAGE:
                return np.array(seqs, np.int64)

    def records(self, partition: Partition, filter: Filter, size: int, fields: Sequence[str] | None) -> list[Record]:
        # A server trims a source by one list a third faster than by two.
        wanted = None if fields is None else [*fields, dsl.KEY_FIELD, f"{RESERVED}.encoding"]
        source = {"includes": wanted} if wanted else {"excludes": [vectors.SPARSE, vectors.WINDOWS]}
        body = {
            "query": self._query(filter, at=partition),
            "size": size,
            "_source": source,
            "seq_no_primary_term": True,
        }
        records = []
        for hit in self._hits(body, None, None, self._shard(partition)):
            key, document = self._key(hit), self._document(hit)
            stored = _stored(key, document.pop(RESERVED, None))
            records.append(Record(key, hit["_seq_no"], hit["_primary_term"], document, *stored))
        return records


_SUM = {"sum": {"sum": {"field": "_seq_no"}}}


def _buckets(reply: dict[str, Any], name: str) -> list[Any]:
    return list(reply.get("aggregations", {}).get(name, {}).get("buckets", []))


def _stored(key: str, ours: Any) -> tuple[bytes | None, bytes | None]:
    """The digest and encoding in our field, unless another program has spoilt it or copied it from elsewhere."""
    try:
        stored = binascii.a2b_base64(ours["encoding"]) if ours["key"] == key else None
    except (TypeError, KeyError, ValueError):
        stored = None
    return (stored[:16], stored[16:]) if stored else (None, None)
