"""Takes the product through everything that talks to a server. No request depends on the model, so they are toys."""

import uuid
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from api_check.recording import Recording
from hybrid_es import AddError, HybridIndex, IndexNotFoundError, InputError
from hybrid_es.engines.transport import Transport, lines, path


class Words:
    name = "hashed words"

    def encode(self, texts: Sequence[str], *, query: bool) -> Any:
        return [Counter(zlib.crc32(word.encode()) % 32 for word in text.split()) for text in texts]


class Vectors(Words):
    def encode(self, texts: Sequence[str], *, query: bool) -> Any:
        return [[counts[slot] for slot in range(32)] for counts in super().encode(texts, query=query)]


MODELS: dict[str, Any] = {"dense": Vectors(), "sparse": Words(), "follow": False}
DOCUMENTS = [
    {"id": str(n), "title": f"Part XR-{n}00", "text": "cats purr", "kind": f"k{n % 2}", "n": n, "day": "2024-01-31"}
    for n in range(6)
]
THEIR_FIELDS = {
    "title": {"type": "text", "fields": {"raw": {"type": "keyword"}}, "copy_to": "text"},
    "text": {"type": "text"},
    "kind": {"type": "keyword"},
    "notes": {"type": "nested", "properties": {"text": {"type": "text"}, "by": {"type": "keyword"}}},
}


def read(index: HybridIndex) -> None:
    conditions = index.where("kind=k0", "kind!=k2", "n>=0", "day>=2024-01-01", "n!=12345678901234567")
    everything: dict[str, Any] = {"highlight": True, "facets": ["kind"], "collapse": "kind", "passages": 1}
    index.search("cats XR-100", strict=True, **everything)
    index.search("cats purr", strict=True, fusion="best", filter=conditions, fields=["title"], exclude=["1"], timeout=9)
    index.search("cats", strict=True, size=2, offset=2, routing="north", fields=[], min_score=0)
    index.scoped({"term": {"kind": "k0"}}).search_many(["cats", "purr"], strict=True)
    with suppress(InputError):  # an error from the shards
        index.search("cats", filter={"term": {"n": "not a number"}})
    index.get(["1", "absent"])
    list(index.export())
    len(index)
    index.status(verify=True)


def ours(name: str, url: str, folder: Path, recording: Recording, other: Transport) -> None:
    recording.mode = "create"
    with HybridIndex.create(name, url, folder / "writer", sparse_home="server", shards=2, **MODELS) as index:
        recording.mode = "write"
        for _ in range(2):
            index.add(DOCUMENTS)
        with suppress(AddError):  # a failed item
            index.add([{"id": "bad", "text": "a", "n": "not a number"}])
        index.delete(["5", "absent"])
        recording.mode = "write a number and a date to a keyword"
        index.add({"id": f"late{n}", "text": "a", "late": late} for n, late in enumerate(["", 1, "2024-01-31"]))
        recording.mode = "write"
        scoped = index.scoped({"term": {"kind": "k0"}})
        scoped.add([{**DOCUMENTS[0], "text": "dogs bark"}, {**DOCUMENTS[0], "id": "new"}])
        scoped.delete(["1", "2"])
        recording.mode = "search"
        with HybridIndex.open(name, url, folder / "reader", **MODELS) as reader:
            read(reader)
        recording.mode = None
        other.request("POST", path(name, "_update", "3"), {"doc": {"text": "changed outside"}})
        recording.mode = "sync, and repair a stale encoding"
        index.sync()
        recording.mode = "save a recipe"
        index.save_recipe("best")
        recording.mode = "reindex"
        index.reindex(language="german", dense_home="server")
        recording.mode = "search"
        read(index)
    recording.mode = "drop"
    HybridIndex.drop(name, url, folder / "writer")


def attached(name: str, url: str, folder: Path, recording: Recording, other: Transport) -> None:
    recording.mode = None
    other.request("PUT", path(name), {"mappings": {"properties": THEIR_FIELDS}})
    notes = {"notes": [{"text": "cats", "by": "a"}]}
    writes = (lines({"index": {"_id": d["id"], "routing": "north"}}, d | notes) for d in DOCUMENTS)
    other.request("POST", path(name, "_bulk", refresh=True), b"".join(writes))
    for companion in (False, True):
        recording.mode = "attach with a companion" if companion else "attach"
        template = {"match": {"title": "{{query}}"}} if companion else None
        options: dict[str, Any] = {"text_fields": ["title^2", "notes.text"], "bm25_query": template, **MODELS}
        with HybridIndex.attach(name, url, folder, companion=companion, **options) as index:
            read(index)
            index.search("cats", strict=True, filter=index.where("notes.by=a"))
            index.save_recipe("best")
            index.reindex(embed_fields=["text"])
            if companion:
                HybridIndex.open(name, url, folder / "replica", **MODELS).close()
        HybridIndex.drop(name, url, folder)


def tour(url: str, folder: Path, recording: Recording) -> str:
    """Returns the name of the index that it made and removed."""
    name = f"api-check-{uuid.uuid4().hex[:8]}"
    with closing(Transport(url, None)) as other:
        try:
            ours(name, url, folder, recording, other)
            attached(name, url, folder, recording, other)
        finally:
            recording.mode = None
            with suppress(IndexNotFoundError):
                for index in other.request("GET", path(f"*{name}*", "_alias")):
                    other.request("DELETE", path(index))
    return name
