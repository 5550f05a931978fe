"""How well a collection and an index match: what a figure does not say."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hybrid_es.core.documents import text_of
from hybrid_es.core.errors import InputError
from hybrid_es.evaluation.collection import Collection, Run
from hybrid_es.index.handle import HybridIndex

_BATCH = 1000


@dataclass(frozen=True)
class Coverage:
    """`absent_documents` are judged, but not in the index. They still count in recall and in the ideal ranking."""

    queries: int
    queries_without_judgments: int
    queries_without_text: int
    queries_without_relevant: int
    judged_documents: int
    absent_documents: int
    first_absent: list[str]

    def notes(self) -> list[str]:
        such = f", such as {', '.join(map(repr, self.first_absent))}" if self.first_absent else ""
        notes = [
            f"Queries scored: {self.queries:,}. Left out for having no judgments: {self.queries_without_judgments:,}.",
            f"Judged documents absent from the index: {self.absent_documents:,} of {self.judged_documents:,}{such}.",
        ]
        if self.queries_without_text:
            notes.append(f"Judged queries left out for having no text: {self.queries_without_text:,}.")
        if self.queries_without_relevant:
            notes.append(f"Queries with no relevant document, which score 0: {self.queries_without_relevant:,}.")
        return notes


def texts(index: HybridIndex, ids: Iterable[str], length: int) -> dict[str, str]:
    """The start of each of these documents that the index holds."""
    wanted, found = sorted(set(ids)), {}
    for start in range(0, len(wanted), _BATCH):
        for id, document in index.get(wanted[start : start + _BATCH]).items():
            text = text_of(document, index.settings.embedded_fields)
            found[id] = text if len(text) <= length else text[:length] + "…"
    return found


def cover(index: HybridIndex, collection: Collection) -> Coverage:
    """Refuses a collection with no document in the index: every figure would be 0, and mean nothing."""
    judged = collection.documents
    absent = sorted(judged - texts(index, judged, 0).keys())
    if len(absent) == len(judged):
        raise InputError(
            f'None of the {len(judged):,} documents judged in {collection.name}, such as {absent[0]!r}, is in "'
            f'{index.name}". Check that the judgments use the ids of this index.'
        )
    hopeless = sum(max(grades.values()) < 1 for grades in collection.judgments.values())
    left_out = len(collection.unjudged), len(collection.textless)
    return Coverage(len(collection), *left_out, hopeless, len(judged), len(absent), absent[:3])


def unjudged(collection: Collection, runs: Sequence[Run], depth: int) -> dict[tuple[str, str], int]:
    """Each query and document that some run has in its top `depth` and nobody has judged, with its best rank."""
    pool: dict[tuple[str, str], int] = {}
    for query, grades in collection.judgments.items():
        ranked = sorted((rank, id) for run in runs for rank, id in enumerate(list(run.get(query, ()))[:depth], 1))
        for rank, id in ranked:
            if id not in grades:
                pool.setdefault((query, id), rank)
    return pool
