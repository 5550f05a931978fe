"""What every engine offers. Both engines pass one contract suite.

Documents are addressed by key (see `make_key`). In filters, every engine also knows the field `_seq_no`.
A `deadline` is a reading of `time.monotonic`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hybrid_es.core.documents import Document
from hybrid_es.core.encoding import Floats, Ints, Sparse
from hybrid_es.core.filters import Filter
from hybrid_es.core.settings import Settings

Run = dict[str, float]
"""Keys with their scores, best first."""

Guard = Callable[[Document], bool]
"""Whether a stored document may be replaced or deleted."""

TIE_BREAKER = 0.5
MAX_KEYWORD = 8191  # characters that are sure to fit Lucene's longest term
NOT_YOURS = "its id belongs to a document outside this scope"


class Partition(NamedTuple):
    """One shard. A sequence number is only ever used once in it, so a restored index has another `uuid`."""

    index_name: str
    uuid: str
    shard: int

    @property
    def name(self) -> str:
        return f"{self.index_name}/{self.uuid}/{self.shard}"

    @classmethod
    def named(cls, name: str) -> Partition:
        index_name, uuid, shard = name.split("/")
        return cls(index_name, uuid, int(shard))


class Summary(NamedTuple):
    """Any visible write changes it. `term` is the primary term of the newest document."""

    documents: int
    seq_sum: float
    top: int
    term: int


class Record(NamedTuple):
    """A stored document. `digest` and `encoding` are what is stored with it, which may be absent or stale."""

    key: str
    seq: int
    term: int
    document: Document
    digest: bytes | None = None
    encoding: bytes | None = None


class Item(NamedTuple):
    """A document to write. `source` is its JSON."""

    key: str
    document: Document
    source: bytes
    digest: bytes
    encoding: bytes


class Bm25Query(NamedTuple):
    """`expansion` adds weighted phrases. `known` may name documents by sequence number, faster than the engine can."""

    text: str
    params: Mapping[str, Any]
    known: Callable[[Partition, Ints], list[str | None]]
    expansion: Mapping[str, float] = {}


class Engine(Protocol):
    remote: bool
    """Whether another process does its work, so that ours can do something else meanwhile."""

    def bm25(self, query: Bm25Query, size: int, filter: Filter | None, deadline: float | None) -> Run: ...

    def nearest(self, query: Floats | Sparse, size: int, filter: Filter | None, deadline: float | None) -> Run:
        """By dot product, for a leg whose home is the server."""

    def phrase(self, text: str, size: int, filter: Filter | None, deadline: float | None) -> dict[str, Document]:
        """The text fields of documents that hold these words side by side, best first."""

    def fetch(
        self, keys: Sequence[str], filter: Filter | None, fields: Sequence[str] | None, deadline: float | None
    ) -> dict[str, Document]:
        """Those that exist and match. Documents may hold more than `fields`."""

    def get(self, ids: Sequence[str], filter: Filter | None) -> dict[str, Document]:
        """By key, as `fetch`; but under any routing and in any index."""

    def count(self, filter: Filter | None, deadline: float | None = None) -> dict[str, int]:
        """Matches in each concrete index that has any."""

    def keys(self, filter: Filter | None, deadline: float | None, partition: Partition | None = None) -> list[str]: ...

    def exact(self, field: str, clause: Callable[[str], Filter]) -> Filter:
        """`clause` applied to the field's exact values. Raises if the field has none."""

    def versions(self, keys: Sequence[str]) -> dict[str, int]:
        """Current sequence numbers, even of writes that are not yet searchable."""

    def write(self, items: Sequence[Item], guard: Guard | None = None) -> list[int | str]:
        """For each item, of distinct keys: its sequence number once durable and searchable, or why it failed."""

    def delete(self, keys: Sequence[str], guard: Guard | None = None) -> dict[str, int]:
        """The sequence number of each deletion that found a document."""

    def repair(self, records: Sequence[Record]) -> None:
        """Stores these encodings, unless the documents have changed since. It may do nothing."""

    def refresh(self, *, required: bool = False) -> None:
        """Makes every write searchable. Unless it is `required`, it does nothing where we lack the right."""

    def partitions(self, *, patient: bool = False) -> list[Partition]:
        """A `patient` call waits for a busy or absent server, as a write does."""

    def summaries(self, partitions: Sequence[Partition]) -> list[Summary]: ...

    def histogram(self, partition: Partition, width: int) -> dict[int, tuple[int, int]]:
        """Count and sum of the sequence numbers in each non-empty bucket, by `seq // width`."""

    def seqs(self, partition: Partition, filter: Filter | None, deadline: float | None = None) -> Ints: ...

    def records(self, partition: Partition, filter: Filter, size: int, fields: Sequence[str] | None) -> list[Record]:
        """At most `size`. Documents may hold more than `fields`."""


class Home(Protocol):
    """The life of one named index: its settings, its generations and its end."""

    name: str
    description: str

    @property
    def place(self) -> str:
        """Names the local folders of this engine or cluster."""

    def read(self) -> Settings: ...

    def check_free(self) -> None:
        """Raises if the name is taken."""

    def resolve(self, settings: Settings) -> Settings:
        """Checks an attached index's fields, and finds where in `_source` their text is."""

    def create(self, settings: Settings) -> None: ...

    def save(self, settings: Settings) -> None: ...

    def engine(self, settings: Settings) -> Engine: ...

    def stage(self, settings: Settings) -> Engine:
        """An empty next generation that nobody else sees. Clears what an abandoned attempt left."""

    def blocked(self, settings: Settings) -> AbstractContextManager[object]:
        """Writers of this generation wait until the block ends."""

    def swap(self, settings: Settings) -> None:
        """Makes the staged generation the index, at once, and removes the one before."""

    def drop(self) -> None: ...

    def close(self) -> None: ...


def cache_folder(data_dir: Path, home: Home) -> Path:
    return data_dir / "vectors" / home.place / home.name


def seq_range(low: int, high: int | None = None) -> Filter:
    return {"range": {"_seq_no": {"gte": low} if high is None else {"gte": low, "lt": high}}}


def seq_among(seqs: Ints) -> Filter:
    return {"terms": {"_seq_no": seqs.tolist()}}


def ranked(scores: Mapping[str, float], size: int | None = None) -> Run:
    """Best first, and ties by key."""
    return {key: scores[key] for key in sorted(sorted(scores), key=scores.__getitem__, reverse=True)[:size]}
