"""What a search returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from hybrid_es.core.documents import Document


@dataclass(frozen=True, slots=True)
class LegHit:
    """Where one leg put a document. Ranks start at 1."""

    rank: int
    score: float


@dataclass(frozen=True, slots=True)
class Passage:
    """`text` is characters `start` to `end` of the document's `field`."""

    id: str
    field: str
    start: int
    end: int
    text: str
    score: float


@dataclass(frozen=True, slots=True)
class Hit:
    """`highlights` holds escaped HTML. `raised` says why the hit stands above where fusion put it."""

    id: str
    score: float
    document: Document
    legs: dict[str, LegHit]
    raised: str | None = None
    rerank_score: float | None = None
    highlights: dict[str, list[str]] | None = None
    passage: Passage | None = None
    index: str | None = None
    routing: str | None = None

    def to_dict(self) -> dict[str, Any]:
        legs = {name: {"rank": leg.rank, "score": leg.score} for name, leg in self.legs.items()}
        optional = {
            "raised": self.raised,
            "rerank_score": self.rerank_score,
            "highlights": self.highlights,
            "passage": self.passage and asdict(self.passage),
            "index": self.index,
            "routing": self.routing,
        }
        given = {name: value for name, value in optional.items() if value is not None}
        return {"id": self.id, "score": self.score, "document": self.document, "legs": legs, **given}


@dataclass(frozen=True, slots=True)
class SearchResult:
    """`degraded` maps each stage that failed or is behind to the reason. `timings` are in milliseconds."""

    hits: list[Hit]
    degraded: dict[str, str] = field(default_factory=dict)
    timings: dict[str, float] = field(default_factory=dict)
    facets: dict[str, list[tuple[Any, int]]] = field(default_factory=dict)
    passages: list[Passage] = field(default_factory=list)

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def to_dict(self) -> dict[str, Any]:
        return {
            "hits": [hit.to_dict() for hit in self.hits],
            "degraded": self.degraded,
            "timings": self.timings,
            "facets": {
                name: [{"value": value, "count": count} for value, count in counts]
                for name, counts in self.facets.items()
            },
            "passages": [asdict(passage) for passage in self.passages],
        }


@dataclass(frozen=True, slots=True)
class SyncReport:
    updated: int = 0
    encoded: int = 0
    removed: int = 0


@dataclass(frozen=True, slots=True)
class Status:
    """`lag` counts the documents that the local vectors lack or hold too many of. `differences` needs `verify`."""

    name: str
    engine: str
    documents: int
    followed: int
    vectors: int
    lag: int
    error: str | None
    settings: dict[str, Any]
    differences: list[str] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
