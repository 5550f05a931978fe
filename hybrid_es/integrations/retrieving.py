"""A search, in the shape that RAG frameworks want: texts with metadata."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from hybrid_es import Hit, HybridIndex, InputError, Passage
from hybrid_es.core.documents import field_text
from hybrid_es.core.filters import Filter, all_of, check_filter

log = logging.getLogger(__name__)

_PASSAGE_SOURCES = 10  # the best passages are chosen from at least this many documents


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"Run: pip install 'hybrid-es[{extra}]'"
        raise ModuleNotFoundError(f"This retriever needs {error.name}. {advice}", name=error.name) from None


@dataclass(frozen=True, slots=True)
class Retrieved:
    """A document or one of its passages. `metadata` is the document less its text, but with its title."""

    id: str
    text: str
    score: float
    metadata: dict[str, Any]
    hit: Hit
    passage: Passage | None
    degraded: dict[str, str]

    @property
    def origin(self) -> dict[str, Any]:
        """Where the text is from, whatever the query."""
        passage = self.passage
        return {"id": self.hit.id} | (
            {"field": passage.field, "start": passage.start, "end": passage.end} if passage else {}
        )

    @property
    def details(self) -> dict[str, Any]:
        legs = {name: asdict(leg) for name, leg in self.hit.legs.items()}
        return {**self.origin, "score": self.score, "legs": legs, "degraded": self.degraded}


def retrieve(
    index: HybridIndex, query: str, *, count: int, passages: bool, filter: Filter | None, options: Mapping[str, Any]
) -> list[Retrieved]:
    """`options` go to `HybridIndex.search`. A filter among them must hold as well as `filter`."""
    if taken := options.keys() & {"size", "passages"}:
        raise InputError(f"{min(taken)} is set by the retriever's own arguments, not by its search options.")
    fields = index.settings.embedded_fields
    asked = {**options, "size": count, "filter": all_of(check_filter(options.get("filter")), check_filter(filter))}
    if passages:
        asked |= {"passages": count, "size": max(count, _PASSAGE_SOURCES)}
    elif isinstance(asked.get("fields"), list | tuple):
        asked["fields"] = [*asked["fields"], *fields]
    result = index.search(query, **asked)
    for stage, reason in result.degraded.items():
        log.warning("The search of %s is degraded, %s: %s", index.name, stage, reason)

    def retrieved(hit: Hit, passage: Passage | None = None) -> Retrieved:
        metadata = {name: value for name, value in hit.document.items() if name == "title" or name not in fields}
        if passage is None:
            text = "\n\n".join(part for field in fields if (part := field_text(hit.document, field)))
            return Retrieved(hit.id, text, hit.score, metadata, hit, None, result.degraded)
        id = f"{hit.id}#{passage.field}:{passage.start}-{passage.end}"
        return Retrieved(id, passage.text, passage.score, metadata, hit, passage, result.degraded)

    hits = {hit.id: hit for hit in result.hits}
    return [retrieved(hits[p.id], p) for p in result.passages] if passages else list(map(retrieved, result.hits))
