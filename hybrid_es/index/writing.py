"""`add`: checks, encodes and uploads a stream of documents, one batch encoding while the one before uploads."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import orjson
import xxhash

from hybrid_es.core.documents import (
    MAX_DOCUMENT_BYTES,
    MAX_NESTING,
    RESERVED,
    Document,
    leaves,
    to_id,
    to_json,
    values_at,
)
from hybrid_es.core.errors import AddError, AddReport, Failure, InputError
from hybrid_es.core.settings import Settings
from hybrid_es.engines.base import Guard, Item
from hybrid_es.index.generation import Generation
from hybrid_es.index.live import Live
from hybrid_es.index.scope import WriteScope
from hybrid_es.vectors.store import UNPLACED, Entry

log = logging.getLogger(__name__)

_BATCH_DOCUMENTS = 4000
_BATCH_BYTES = 1_000_000
_MERGE_BUDGET = 16  # a write waits for the merging of at most this many times its own size


def commit(generation: Generation, items: list[Item], guard: Guard | None) -> tuple[dict[str, str], set[str]]:
    """Writes to the engine, then to the catalogue. Returns the reason for each failure, and the keys left as they were.

    A document is left only if the engine confirms that it holds the very version that we know to be identical.
    """
    engine, store = generation.engine, generation.store
    contents = {item.key: xxhash.xxh3_128_digest(item.source) for item in items}
    parts = [store.part(partition.name)[0] for partition in engine.partitions(patient=True)]
    held = store.contents(list(contents), parts)
    same = {key: seq for key, (seq, content) in held.items() if content == contents[key]}
    unchanged = {key for key, seq in engine.versions(list(same)).items() if seq == same[key]} if same else set()
    if not (items := [item for item in items if item.key not in unchanged]):
        return {}, unchanged
    part = parts[0] if len(parts) == 1 else UNPLACED
    outcomes = list(zip(items, engine.write(items, guard), strict=True))
    store.put(
        [Entry(i.key, part, seq, i.digest, i.encoding, contents[i.key]) for i, seq in outcomes if isinstance(seq, int)]
    )
    return {item.key: reason for item, reason in outcomes if isinstance(reason, str)}, unchanged


class _Checked(NamedTuple):
    position: int
    id: str
    document: Document
    source: bytes


def _fields_of(document: Mapping[Any, Any]) -> str:
    return ", ".join(map(str, list(document)[:20])) or "none"


def _read_id(document: Any, settings: Settings) -> str:
    if not isinstance(document, Mapping):
        raise InputError(f"a document must be a dict, not {type(document).__name__}")
    field = settings.id_field
    ids = [document[field]] if field in document else values_at(dict(document), field)
    if len(ids) != 1 or ids[0] is None:
        raise InputError(f"it has no {field!r}; its fields are: {_fields_of(document)}")
    return to_id(ids[0])


def _normalise(document: Mapping[str, Any], settings: Settings, scope: WriteScope | None) -> tuple[Document, bytes]:
    """A private copy in plain JSON types, and its JSON."""
    if len(source := to_json(document)) > MAX_DOCUMENT_BYTES:
        raise InputError(f"it is larger than {MAX_DOCUMENT_BYTES:,} bytes")
    plain: Document = orjson.loads(source)
    if RESERVED.encode() in source and any(name.split(".")[0] == RESERVED for name in plain):
        raise InputError(f"the field name {RESERVED!r} is reserved")
    if source.count(b"{") + source.count(b"[") > MAX_NESTING:
        for _ in leaves(plain):
            pass
    fields = settings.read_fields
    if not any(values_at(plain, field) for field in fields):
        raise InputError(f"it has none of the text fields {', '.join(settings.boosts)}; it has: {_fields_of(plain)}")
    if scope is not None:
        source = to_json(plain := scope.admit(plain))
    return plain, source


class Load:
    def __init__(self, live: Live, scope: WriteScope | None, progress: Callable[[int], object] | None) -> None:
        self._live, self._scope, self._progress = live, scope, progress
        self._failures: list[Failure] = []
        self._added = self._unchanged = self._encoded = 0

    def _batches(self, documents: Iterable[Any]) -> Iterator[list[_Checked]]:
        settings = self._live.current.settings
        batch: list[_Checked] = []
        size = 0
        try:
            for position, document in enumerate(documents):
                id = None
                try:
                    id = _read_id(document, settings)
                    batch.append(_Checked(position, id, *_normalise(document, settings, self._scope)))
                except InputError as error:
                    self._failures.append(Failure(position, id, str(error)))
                    continue
                if (size := size + len(batch[-1].source)) >= _BATCH_BYTES or len(batch) == _BATCH_DOCUMENTS:
                    yield batch
                    batch, size = [], 0
        except Exception:  # the caller's own iterable failed: what it gave before that is still stored
            yield batch
            raise
        yield batch

    def _encode(self, generation: Generation, batch: list[_Checked]) -> tuple[Generation, list[Item]]:
        latest = list({checked.id: checked for checked in batch}.values())
        texts = [generation.encoders.text(checked.document) for checked in latest]
        encodings, made = generation.encodings(texts)
        self._encoded += made
        pairs = zip(latest, texts, strict=True)
        return generation, [Item(c.id, c.document, c.source, text.digest, encodings[text.digest]) for c, text in pairs]

    def _upload(self, batch: list[_Checked], encoded_for: Generation, items: list[Item]) -> None:
        def write(generation: Generation) -> tuple[dict[str, str], set[str]]:
            current = items if generation is encoded_for else self._encode(generation, batch)[1]
            return commit(generation, current, self._scope.owns if self._scope else None)

        failed, unchanged = self._live.run(write)
        self._failures += [Failure(c.position, c.id, failed[c.id]) for c in batch if c.id in failed]
        self._added += sum(checked.id not in failed for checked in batch)
        self._unchanged += len(unchanged)
        if self._progress:
            self._progress(len(batch))

    def run(self, documents: Iterable[Any]) -> AddReport:
        # One uploader keeps the order of writes to an id.
        with self._live.loading(), ThreadPoolExecutor(1, "hybrid_es-upload") as uploader:
            uploading: Future[None] | None = None
            try:
                for batch in filter(None, self._batches(documents)):
                    encoded = self._live.run(lambda generation: self._encode(generation, batch))  # noqa: B023
                    if uploading is not None:
                        uploading.result()
                    uploading = uploader.submit(self._upload, batch, *encoded)
            finally:
                if uploading is not None:
                    uploading.result()
        budget = _MERGE_BUDGET * (self._added - self._unchanged)
        self._live.run(lambda generation: generation.segments.publish(budget))
        report = AddReport(self._added, self._unchanged, self._encoded, len(self._failures))
        log.debug("Added to %s: %s", self._live.home.name, report)
        if self._failures:
            raise AddError(report, sorted(self._failures, key=lambda failure: failure.position))
        return report
