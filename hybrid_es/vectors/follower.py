"""Brings the catalogue level with the engine.

There is no cursor to get wrong. Every write gives a document a new sequence number, so a shard and its copy agree
when their sets of sequence numbers do. A pass compares counts and sums, for the shard and then for buckets of it, and
lists only the buckets that differ. It needs no refresh and no right but to read, resumes wherever it was stopped, and
corrects on the next pass whatever a race made it miss.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hybrid_es.core.documents import id_of
from hybrid_es.core.encoding import Ints
from hybrid_es.core.process import ahead
from hybrid_es.engines.base import Engine, Partition, Record, Summary, seq_among, seq_range
from hybrid_es.vectors.store import BUCKET, UNPLACED, Entry, Store

Absorb = Callable[[list[Record]], Iterator[tuple[list[Record], int]]]
"""Yields the records in groups, with their current digests and encodings, and how many of each group it encoded."""

_MOST_BUCKETS = 16_384
_PAGE = 512
_FAR_BEHIND = 4 * BUCKET  # writes
_COMMIT_BYTES = 1 << 23
_ROW_BYTES = 256  # beside its encoding
_EVERYTHING = 1 << 62


@dataclass
class Progress:
    updated: int = 0
    encoded: int = 0
    removed: int = 0


class Follower:
    """One pass at a time. `forget` is told of the documents that are gone, before the catalogue is."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        fields: Sequence[str] | None,
        absorb: Absorb,
        forget: Callable[[list[str]], object] = lambda keys: None,
    ) -> None:
        self._engine, self._store, self._fields, self._absorb, self._forget = engine, store, fields, absorb, forget

    def _behind(self, partitions: list[Partition]) -> list[tuple[Partition, int, Summary, Summary | None]]:
        behind = []
        for partition, now in zip(partitions, self._engine.summaries(partitions), strict=True):
            part, seen = self._store.part(partition.name)
            count, total = self._store.buckets(part, _EVERYTHING).get(0, (0, 0))
            if seen != list(now) or (count, float(total)) != (now.documents, now.seq_sum):
                behind.append((partition, part, now, Summary(*seen) if seen else None))
        return behind

    def _gone(self, partitions: list[Partition]) -> list[int]:
        names = {partition.name for partition in partitions}
        return [part for name, part in self._store.parts().items() if name not in names]

    def _unplaced(self) -> list[int]:
        return [slot for (slot,) in self._store.query("SELECT slot FROM entries WHERE part = ?", UNPLACED)]

    def is_level(self) -> bool:
        partitions = self._engine.partitions()
        return not (self._behind(partitions) or self._gone(partitions) or self._unplaced())

    def _buckets(self, partition: Partition, part: int, now: Summary, every: bool) -> Iterator[tuple[int, int]]:
        """The ranges of sequence numbers that differ, newest first: an update there settles an old range too."""
        width = BUCKET * (1 + now.top // (BUCKET * _MOST_BUCKETS))
        theirs, ours = self._engine.histogram(partition, width), self._store.buckets(part, width)
        # Writes become visible out of order, so among the newest two sets could have one count and sum.
        newest = now.top // width - (now.top % width < BUCKET // 8)
        for bucket in sorted(theirs.keys() | ours.keys(), reverse=True):
            low, high = bucket * width, (bucket + 1) * width
            if every or bucket >= newest:
                yield low, high
            elif theirs.get(bucket) != ours.get(bucket):
                held = self._store.slots(part, low, high)
                if theirs.get(bucket, (0, 0)) != (len(held), sum(held)):
                    yield low, high

    def lag(self) -> int:
        """How many versions the catalogue lacks, or how many it holds in excess, whichever is more."""
        missing, extra = 0, len(self._unplaced())
        for partition, part, now, _ in self._behind(self._engine.partitions()):
            for low, high in self._buckets(partition, part, now, False):
                theirs = set(self._engine.seqs(partition, seq_range(low, high)).tolist())
                ours = self._store.slots(part, low, high).keys()
                missing, extra = missing + len(theirs - ours), extra + len(ours - theirs)
        return max(missing, extra)

    def _commits(self, pages: Iterable[list[Record]], part: int, progress: Progress) -> Iterator[list[Entry]]:
        """Few and large, since each rewrites much of the catalogue's indexes. What was encoded is kept at once."""
        entries: list[Entry] = []
        size = 0
        for group, encoded in chain.from_iterable(map(self._absorb, pages)):
            entries += (Entry(r.key, part, r.seq, r.digest or b"", r.encoding or b"") for r in group)
            size += sum(_ROW_BYTES + len(r.encoding or b"") for r in group)
            progress.encoded += encoded
            if encoded or size > _COMMIT_BYTES:
                yield entries
                entries, size = [], 0
        if entries:
            yield entries

    def _take(
        self, part: int, pages: Iterable[list[Record]], progress: Progress, slots: dict[str, int] | None = None
    ) -> None:
        for entries in self._commits(pages, part, progress):
            progress.updated += self._store.put(entries, [slots[e.key] for e in entries if slots and e.key in slots])

    def _pages(self, partition: Partition, seqs: Ints) -> Iterator[list[Record]]:
        for start in range(0, len(seqs), _PAGE):
            yield self._engine.records(partition, seq_among(seqs[start : start + _PAGE]), _PAGE, self._fields)

    def _fill(self, partition: Partition, part: int, now: Summary, progress: Progress) -> None:
        """Takes the ranges of which nothing is held, while the engine is already reading the next pages."""
        empty = [ends for ends in self._buckets(partition, part, now, False) if not self._store.slots(part, *ends)]
        listed = (self._engine.seqs(partition, seq_range(*ends)) for ends in empty)
        self._take(part, ahead(page for seqs in listed for page in self._pages(partition, seqs)), progress)

    def _compare(
        self, partition: Partition, part: int, now: Summary, term: int | None, progress: Progress
    ) -> list[int]:
        """Takes what is missing, and returns the slots that the engine did not list.

        A new primary may have used sequence numbers again, so all that was written since `term` is read afresh.
        """
        suspects: list[int] = []
        for low, high in self._buckets(partition, part, now, term is not None):
            ours = self._store.slots(part, low, high)
            theirs = self._engine.seqs(partition, seq_range(low, high)).tolist()
            suspects += (ours[seq] for seq in ours.keys() - set(theirs))
            wanted = np.array(theirs if term is not None else [seq for seq in theirs if seq not in ours], np.int64)
            terms = set()
            for records in self._pages(partition, wanted):
                terms |= {record.term for record in records}
                self._take(part, [records], progress)
            if term is not None and term < now.term and min(terms, default=now.term) <= term:
                return suspects + self._compare(partition, part, now, None, progress)
        return suspects

    def _settle(
        self, slots: list[int], places: list[Partition], partitions: list[Partition], progress: Progress
    ) -> None:
        """Looks each suspect up before dropping it: it may only have been updated since its range was listed."""
        for start in range(0, len(slots), _PAGE):
            if not (held := self._store.versions(slots[start : start + _PAGE])):
                continue
            left, by_id = {key: slot for slot, key, _ in held}, {"ids": {"values": [id_of(key) for _, key, _ in held]}}
            for partition in places:
                records = self._engine.records(partition, by_id, _PAGE, self._fields)
                self._take(self._store.part(partition.name)[0], [records], progress, left)
                for record in records:
                    left.pop(record.key, None)
            # If the index was replaced meanwhile, it is the next pass that may still reuse these encodings.
            if left and self._engine.partitions() == partitions:
                self._forget(list(left))
                self._store.put([], left.values())
                progress.removed += len(left)

    def follow(self) -> Progress:
        progress, partitions, unplaced = Progress(), self._engine.partitions(), self._unplaced()
        behind, suspects = self._behind(partitions), []
        for partition, part, now, seen in behind:
            term = seen.term if seen and seen.documents and now.documents and seen.term != now.term else None
            if now.top - (seen.top if seen else 0) > _FAR_BEHIND:
                self._fill(partition, part, now, progress)
            suspects.append(self._compare(partition, part, now, term, progress))
        for (partition, part, now, _), slots in zip(behind, suspects, strict=True):
            self._settle(slots, [partition], partitions, progress)
            self._store.finish(part, now)
        self._settle(unplaced, partitions, partitions, progress)
        if (gone := self._gone(partitions)) and self._engine.partitions() == partitions:
            progress.removed += sum(map(self._store.forget, gone))
        return progress
