"""The embedded engine: a tantivy index in a local folder."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import tantivy
from tantivy import Occur, Query

from hybrid_es.core.analysis import analyzer
from hybrid_es.core.documents import Document, field_text
from hybrid_es.core.encoding import Floats, Ints, Sparse
from hybrid_es.core.errors import EngineError, InputError, MovedError
from hybrid_es.core.files import disk_errors, locked
from hybrid_es.core.filters import Filter
from hybrid_es.core.settings import Settings
from hybrid_es.engines.base import (
    NOT_YOURS,
    TIE_BREAKER,
    Bm25Query,
    Guard,
    Item,
    Partition,
    Record,
    Run,
    Summary,
    ranked,
)
from hybrid_es.engines.embedded_filters import Compiler, indexed_values
from hybrid_es.engines.embedded_history import History

_DIGEST_BYTES = 16
_FEW_IDS = 100  # a set of terms takes 0.2 ms to compile, however small


def _text_fields(settings: Settings) -> dict[str, str]:
    return {field: f"text{number}" for number, field in enumerate(settings.boosts)}


def create_folder(folder: Path, settings: Settings) -> None:
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
    schema.add_unsigned_field("seq", indexed=True, fast=True)
    schema.add_bytes_field("source", stored=True)
    schema.add_bytes_field("encoding", stored=True)
    schema.add_text_field("values", tokenizer_name="raw", index_option="basic")
    schema.add_json_field("columns", fast=True, tokenizer_name="raw", index_option="basic")
    for name in _text_fields(settings).values():
        schema.add_text_field(name, tokenizer_name="language")
    folder.mkdir(parents=True)
    tantivy.Index(schema.build(), str(folder))


class EmbeddedEngine:
    """`check_writable` runs under the write lock, and raises if this folder is no longer the index.

    A document's sequence number is tantivy's operation stamp, which is committed with it. `cache` holds its vectors.
    """

    remote = False

    def __init__(self, folder: Path, cache: Path, settings: Settings, check_writable: Callable[[], None]) -> None:
        self._folder, self._check_writable = folder, check_writable
        self._meta = folder / "meta.json"
        self._boosts, self._fields = settings.boosts, _text_fields(settings)
        self._analyzer = analyzer(settings.language)
        self._generation, self._history = settings.generation, History(folder, cache)
        with self._errors():
            self._index = tantivy.Index.open(str(folder))
        self._index.register_tokenizer("language", self._analyzer.native)
        self._schema = self._index.schema
        self._compile = Compiler(self._index, self._fields).compile
        self._reloading = threading.Lock()
        self._seen: tuple[object, Any] = (None, None)
        self._summary: tuple[object, list[Summary]] = (None, [])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except ValueError as error:  # tantivy's only kind
            if not self._folder.exists():
                raise MovedError(f"The folder {self._folder} is gone.") from error
            raise EngineError(f"The embedded index in {self._folder} failed: {error}") from error

    def _searcher(self) -> Any:
        """Sees every commit so far, by any process."""
        try:
            stat = self._meta.stat()
        except FileNotFoundError:
            raise MovedError(f"The folder {self._folder} is gone.") from None
        stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if self._seen[0] != stamp:
            with self._reloading, self._errors():
                self._index.reload()
                self.partitions()  # the folder may now be another copy
                self._seen = (stamp, self._index.searcher())
        return self._seen[1]

    def _within(self, query: Query, filter: Filter | None) -> Query:
        if filter is None:
            return query
        return Query.boolean_query(
            [(Occur.Must, query), (Occur.Must, Query.const_score_query(self._compile(filter), 0))]
        )

    def _any_field(self, query: Callable[[str], Query]) -> Query:
        fields = [Query.boost_query(query(name), self._boosts[field]) for field, name in self._fields.items()]
        return Query.disjunction_max_query(fields, TIE_BREAKER) if len(fields) > 1 else fields[0]

    def _addresses(self, searcher: Any, query: Query, size: int | None = None) -> list[Any]:
        with self._errors():
            found = searcher.search(query, size or 1024, size is None)
            if size is None and found.count > len(found.hits):
                found = searcher.search(query, found.count, False)
        return [address for _, address in found.hits]

    def _documents(self, query: Query, size: int | None = None) -> dict[str, Document]:
        searcher = self._searcher()
        with self._errors():
            stored = map(searcher.doc, self._addresses(searcher, query, size))
            return {doc.get_first("id"): orjson.loads(doc.get_first("source")) for doc in stored}

    def bm25(self, query: Bm25Query, size: int, filter: Filter | None, deadline: float | None) -> Run:
        weights = Counter(self._analyzer.terms(query.text))
        phrases = [([(0, term)], float(count)) for term, count in weights.items()]
        phrases += [(self._analyzer.positions(text), weight) for text, weight in query.expansion.items()]

        def any_term(field: str) -> Query:
            clauses = ((self._phrase(field, words), weight) for words, weight in phrases if words)
            return Query.boolean_query([(Occur.Should, q if w == 1 else Query.boost_query(q, w)) for q, w in clauses])

        searcher, native, limit = self._searcher(), self._within(self._any_field(any_term), filter), size + 20
        with self._errors():
            while len(hits := searcher.search(native, limit, False).hits) == limit and hits[-1][0] == hits[size - 1][0]:
                limit *= 8  # ties break by id, so every document tied at the cut is needed
            hits = [hit for hit in hits if hit[0] >= hits[size - 1][0]] if len(hits) > size else hits
            seqs = np.array(searcher.fast_field_values("seq", [address for _, address in hits]), np.int64)
            keys = query.known(self._partition, seqs)
            named = zip(keys, hits, strict=True)
            return ranked({key or searcher.doc(at).get_first("id"): score for key, (score, at) in named}, size)

    def nearest(self, query: Floats | Sparse, size: int, filter: Filter | None, deadline: float | None) -> Run:
        raise InputError("The embedded engine keeps vectors in FAISS alone.")

    def phrase(self, text: str, size: int, filter: Filter | None, deadline: float | None) -> dict[str, Document]:
        if not (words := self._analyzer.positions(text)):
            return {}
        return self._documents(self._within(self._any_field(lambda field: self._phrase(field, words)), filter), size)

    def _phrase(self, field: str, words: list[Any]) -> Query:
        if len(words) == 1:
            return Query.term_query(self._schema, field, words[0][1], "freq")
        return Query.phrase_query(self._schema, field, words)

    def _by_id(self, ids: Sequence[str]) -> Query:
        if len(ids) > _FEW_IDS:
            return Query.term_set_query(self._schema, "id", ids)
        return Query.boolean_query([(Occur.Should, Query.term_query(self._schema, "id", id, "basic")) for id in ids])

    def fetch(
        self, keys: Sequence[str], filter: Filter | None, fields: Sequence[str] | None, deadline: float | None
    ) -> dict[str, Document]:
        return self.get(keys, filter)

    def get(self, ids: Sequence[str], filter: Filter | None) -> dict[str, Document]:
        return self._documents(self._within(self._by_id(ids), filter), max(len(ids), 1))

    def count(self, filter: Filter | None, deadline: float | None = None) -> dict[str, int]:
        searcher = self._searcher()
        with self._errors():
            count = searcher.num_docs if filter is None else searcher.search(self._compile(filter), 1).count
        return {self._partition.index_name: count} if count else {}

    def keys(self, filter: Filter | None, deadline: float | None, partition: Partition | None = None) -> list[str]:
        searcher = self._searcher()
        return [searcher.doc(at).get_first("id") for at in self._addresses(searcher, self._compile(filter))]

    def exact(self, field: str, clause: Callable[[str], Filter]) -> Filter:
        if field in self._fields:
            raise InputError(f"{field!r} is a text field: it is split into words, and has no exact value to filter on.")
        if not self.count({"exists": {"field": field}}):
            raise InputError(f"No document has a field named {field!r}.")
        return clause(field)

    def versions(self, keys: Sequence[str]) -> dict[str, int]:
        searcher = self._searcher()
        addresses = self._addresses(searcher, self._by_id(keys), max(len(keys), 1))
        seqs = searcher.fast_field_values("seq", addresses)
        return {searcher.doc(at).get_first("id"): seq for at, seq in zip(addresses, seqs, strict=True)}

    @contextmanager
    def _writer(self) -> Iterator[tantivy.IndexWriter]:
        with disk_errors(self._folder), locked(self._folder.with_suffix(".lock")), self._errors():
            self._check_writable()
            self._history.advance()
            writer = self._index.writer(64_000_000, 1)
            try:
                yield writer
                writer.commit()
            finally:
                writer.wait_merging_threads()  # gives up tantivy's own lock, and whatever was not committed

    def _native(self, item: Item) -> tantivy.Document:
        doc = tantivy.Document()
        doc.add_text("id", item.key)
        doc.add_bytes("source", item.source)
        doc.add_bytes("encoding", item.digest + item.encoding)
        for field, name in self._fields.items():
            doc.add_text(name, self._analyzer.prepare(field_text(item.document, field)))
        terms, columns = indexed_values(item.document, self._fields)
        for term in terms:
            doc.add_text("values", term)
        if columns:
            doc.add_json("columns", orjson.dumps(columns).decode())
        return doc

    def write(self, items: Sequence[Item], guard: Guard | None = None) -> list[int | str]:
        docs = list(map(self._native, items))
        outcomes: list[int | str] = []
        with self._writer() as writer:
            stored = self.get([item.key for item in items], None) if guard else {}
            for item, doc in zip(items, docs, strict=True):
                if guard and item.key in stored and not guard(stored[item.key]):
                    outcomes.append(NOT_YOURS)
                    continue
                outcomes.append(seq := writer.delete_documents_by_term("id", item.key))
                doc.add_unsigned("seq", seq)
                writer.add_document(doc)
        return outcomes

    def delete(self, keys: Sequence[str], guard: Guard | None = None) -> dict[str, int]:
        with self._writer() as writer:
            found = [key for key, document in self.get(keys, None).items() if guard is None or guard(document)]
            return {key: writer.delete_documents_by_term("id", key) for key in found}

    def repair(self, records: Sequence[Record]) -> None:
        """Only we write here, so nothing is ever stale."""

    def refresh(self, *, required: bool = False) -> None:
        """A commit is searchable at once."""

    def partitions(self, *, patient: bool = False) -> list[Partition]:
        with disk_errors(self._folder):
            partition = self._partition = Partition("", self._generation + self._history.name(), 0)
        return [partition]

    def _aggregate(self, searcher: Any, aggregation: dict[str, Any]) -> Any:
        with self._errors():
            return searcher.aggregate(Query.all_query(), {"result": aggregation})["result"]

    def summaries(self, partitions: Sequence[Partition]) -> list[Summary]:
        if self._summary[0] is not (searcher := self._searcher()):
            stats = self._aggregate(searcher, {"stats": {"field": "seq"}})
            self._summary = (searcher, [Summary(stats["count"], stats["sum"], int(stats["max"] or 0), 1)])
        return self._summary[1]

    def histogram(self, partition: Partition, width: int) -> dict[int, tuple[int, int]]:
        histogram = {"field": "seq", "interval": width, "min_doc_count": 1}
        found = self._aggregate(self._searcher(), {"histogram": histogram, "aggs": {"sum": {"sum": {"field": "seq"}}}})
        return {int(b["key"]) // width: (b["doc_count"], int(b["sum"]["value"])) for b in found["buckets"]}

    def seqs(self, partition: Partition, filter: Filter | None, deadline: float | None = None) -> Ints:
        searcher = self._searcher()
        return np.array(searcher.fast_field_values("seq", self._addresses(searcher, self._compile(filter))), np.int64)

    def records(self, partition: Partition, filter: Filter, size: int, fields: Sequence[str] | None) -> list[Record]:
        searcher = self._searcher()
        addresses = self._addresses(searcher, self._compile(filter), size)
        records = []
        with self._errors():
            for address, seq in zip(addresses, searcher.fast_field_values("seq", addresses), strict=True):
                doc = searcher.doc(address)
                stored, document = bytes(doc.get_first("encoding")), orjson.loads(doc.get_first("source"))
                records.append(
                    Record(doc.get_first("id"), seq, 1, document, stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:])
                )
        return records
