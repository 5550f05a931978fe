"""One generation of an index, opened: its engine, its encoders and its local vectors, which only work together."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hybrid_es.core.encoding import is_whole
from hybrid_es.core.errors import HybridError
from hybrid_es.core.files import disk_errors, locked
from hybrid_es.core.results import SyncReport
from hybrid_es.core.settings import Settings
from hybrid_es.encoders.suite import Encoders, Text
from hybrid_es.engines.base import Engine, Record
from hybrid_es.vectors.filtered import Memory
from hybrid_es.vectors.follower import Follower
from hybrid_es.vectors.segments import Segments
from hybrid_es.vectors.store import Store

log = logging.getLogger(__name__)
_GROUP = 64  # documents encoded between two commits


class Generation:
    """`companion` is the home whose companion index shares encodings. `spares` may hold encodings to reuse."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        encoders: Encoders,
        cache: Path,
        *,
        companion: Any = None,
        spares: Sequence[Store] = (),
        throttle: float | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.settings, self.engine, self.encoders = settings, engine, encoders
        self.store = Store(cache / settings.generation)
        self.segments = Segments(self.store)
        self.follower = Follower(engine, self.store, settings.embedded_fields, self._absorb)
        self.filters: Memory = {}
        self.on_progress: Callable[[int], object] | None = None
        self._companion, self._spares, self._throttle = companion, spares, throttle
        self._stop = stop or threading.Event()

    def known_encodings(self, digests: Sequence[bytes]) -> dict[bytes, bytes]:
        known = self.store.encodings(digests)
        shared = [self._companion.shared_encodings] if self._companion else []
        for source in [*(spare.encodings for spare in self._spares), *shared]:
            if missing := [digest for digest in digests if digest not in known]:
                known |= {digest: encoding for digest, encoding in source(missing).items() if is_whole(encoding)}
        return known

    def encodings(self, texts: Sequence[Text]) -> tuple[dict[bytes, bytes], int]:
        """Encodings by digest, and how many had to be made."""
        known = self.known_encodings([text.digest for text in texts])
        made = self.encoders.encode([text for text in texts if text.digest not in known])
        if made and self._companion:
            self._companion.share_encodings(made)
        return known | made, len(made)

    def with_encodings(self, records: list[Record]) -> Iterator[tuple[list[Record], int, bool]]:
        """Groups of records with current encodings; how many were made; and whether the stored ones were stale."""
        texts = [self.encoders.text(record.document) for record in records]
        fresh = [
            r.digest == text.digest and is_whole(r.encoding or b"") for r, text in zip(records, texts, strict=True)
        ]
        yield [record for record, good in zip(records, fresh, strict=True) if good], 0, False
        stale = [(record, text) for record, text, good in zip(records, texts, fresh, strict=True) if not good]
        known = self.known_encodings([text.digest for _, text in stale])
        yield [r._replace(digest=t.digest, encoding=known[t.digest]) for r, t in stale if t.digest in known], 0, True
        stale = [(record, text) for record, text in stale if text.digest not in known]
        size = min(_GROUP, max(int(self._throttle or _GROUP), 1))
        for start in range(0, len(stale), size):
            started, group = time.monotonic(), stale[start : start + size]
            found, made = self.encodings([text for _, text in group])
            yield [r._replace(digest=text.digest, encoding=found[text.digest]) for r, text in group], made, True
            if self._throttle:
                self._stop.wait(made / self._throttle - (time.monotonic() - started))

    def _absorb(self, records: list[Record]) -> Iterator[tuple[list[Record], int]]:
        for group, made, stale in self.with_encodings(records):
            if group:
                yield group, made
                if stale and not self.settings.attached:
                    self.engine.repair(group)
                if self.on_progress:
                    self.on_progress(len(group))
            if self._stop.is_set():
                raise HybridError("The index was closed.")

    def follow(self, *, wait: bool) -> SyncReport | None:
        """One pass. One process follows a folder at a time: without `wait`, returns None if another is at it."""
        if self.follower.is_level():
            return SyncReport()
        with disk_errors(self.store.folder), locked(self.store.folder / "follow.lock", wait=wait) as held:
            if not held:
                return None
            done = self.follower.follow()
        log.debug("Followed: %s", done)
        return SyncReport(done.updated, done.encoded, done.removed)
