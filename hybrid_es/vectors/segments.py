"""Keeps a process's view level with the catalogue, and publishes segments for every process to share.

Recent slots are indexed in each process's memory. Once there are enough, one process writes them out as a segment,
merged with the small ones before it. Sizes fall geometrically, so a write is rewritten only a few times.
"""

from __future__ import annotations

import logging
import shutil
import threading
import uuid
from typing import Any

import numpy as np
import orjson

from hybrid_es.core.errors import DamagedCacheError
from hybrid_es.core.files import disk_errors, locked
from hybrid_es.engines.base import Partition, Summary
from hybrid_es.vectors.segment import Segment, merge_from
from hybrid_es.vectors.store import Store
from hybrid_es.vectors.view import View

log = logging.getLogger(__name__)

PUBLISH_AT = 512  # slots
_RATIO = 8
_DEAD_SHARE = 0.2
_LOOK_BACK = 2000


def _place(part: int, followed: list[Any] | None, top: int | None) -> tuple[int, int]:
    """Our own writes are held at once, so others' may be missing below them, down to where the follower has been."""
    return part, max(Summary(*followed).top if followed and followed[0] else -1, (top or 0) - _LOOK_BACK)


class Segments:
    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.folder / "segments"
        self._lock = threading.Lock()
        self._published: dict[str, Segment] = {}
        self._recent: list[Segment] = []
        self._alive: dict[Segment, Any] = {}
        self._removals = 0
        self._current: tuple[object, View] = (None, View([], np.empty(0, bool), {}))

    def view(self) -> View:
        """Holds every write that any process has made to the catalogue so far."""
        if self._current[0] != self._store.revision():
            with self._lock:
                while self._current[0] != (revision := self._store.revision()):
                    if (view := self._advance()) is not None:
                        self._current = (revision, view)
                        break
        return self._current[1]

    def _listed(self) -> list[Any]:
        return self._store.query("SELECT low, high, size, name, files FROM segments ORDER BY low")

    def _advance(self) -> View | None:
        """None if a segment was replaced under us, or was damaged: the caller tries again."""
        store = self._store
        published = {}
        for low, high, _, name, files in (listed := self._listed()):
            try:
                if (segment := self._published.get(name)) is None:
                    segment = Segment.read(low, high, self._folder / name, orjson.loads(files))
            except (DamagedCacheError, orjson.JSONDecodeError) as error:
                with store.writing() as db:
                    if listed == self._listed():
                        log.warning("Rebuilding the FAISS files: %s", error)
                        db.execute("DELETE FROM segments WHERE low >= ?", (low,))
                return None
            published[name] = segment
        with store.reading():
            if listed != self._listed():
                return None
            same = list(published) == list(self._published)
            recent, known = (self._recent, self._alive) if same else ([], {})
            last, removals = store.counters()
            if (low := max([1, *(segment.high for segment in [*published.values(), *recent])])) <= last:
                start = merge_from([segment.high - segment.low for segment in recent], last + 1 - low, 4)
                low = recent[start].low if start < len(recent) else low
                recent = [*recent[:start], Segment.build(low, last + 1, store.rows(low, last + 1), quick=True)]
            removed = store.query("SELECT slot FROM removed WHERE number > ?", self._removals if same else 0)
            held = store.query("SELECT name, (SELECT max(seq) FROM entries WHERE part = id) FROM parts")
            parts = {Partition.named(name): _place(*store.part(name), top) for name, top in held}
        dead = np.array(removed, np.int64).ravel()
        segments = [segment for segment in [*published.values(), *recent] if len(segment)]
        alive = {}
        for segment in segments:
            alive[segment] = own = known[segment].copy() if segment in known else np.ones(len(segment), bool)
            places = np.minimum(np.searchsorted(segment.slots, dead), len(segment) - 1)
            own[places[segment.slots[places] == dead]] = False
        self._published, self._recent, self._alive, self._removals = published, recent, alive, removals
        return View(segments, np.concatenate([np.empty(0, bool), *alive.values()]), parts)

    def _plan(self, budget: float) -> tuple[int, int, int] | None:
        """The range of slots to rebuild, and the last removal that it is sure to reflect."""
        with self._store.reading():
            listed, (last, removals) = self._listed(), self._store.counters()
            count = "SELECT count(*) FROM removed WHERE slot >= ? AND slot < ?"
            dead = [self._store.query(count, low, high)[0][0] for low, high, *_ in listed]
        sizes, end = [row[2] for row in listed], listed[-1][1] if listed else 1
        new = last + 1 - end
        start = merge_from(sizes, new, _RATIO) if new >= PUBLISH_AT else len(listed)
        start = min([start, *(i for i, size in enumerate(sizes) if dead[i] > max(_DEAD_SHARE * size, PUBLISH_AT // 2))])
        while start < len(listed) and new + sum(sizes[start:]) > budget:
            start += 1
        if start == len(listed) and new < PUBLISH_AT:
            return None
        return listed[start][0] if start < len(listed) else end, last + 1, removals

    def publish(self, budget: float = float("inf")) -> None:
        """Does what is due, merging at most `budget` rows. Does nothing while another process is at it."""
        if self._plan(budget) is None:
            return
        with disk_errors(self._folder), locked(self._store.folder / "publish.lock", wait=False) as held:
            if not held or (plan := self._plan(budget)) is None:
                return
            (low, high, removals), name = plan, uuid.uuid4().hex[:12]
            try:
                segment = Segment.build(low, high, self._store.rows(low, high), quick=False)
                files = orjson.dumps(segment.write(self._folder / name))
                with self._store.writing() as db:
                    if low in [1, *(row[1] for row in self._listed())]:  # those before it may have been found damaged
                        db.execute("DELETE FROM segments WHERE low >= ?", (low,))
                        db.execute(
                            "INSERT INTO segments VALUES (?, ?, ?, ?, ?)", (low, high, len(segment), name, files)
                        )
                        db.execute("DELETE FROM removed WHERE slot >= ? AND number <= ?", (low, removals))
            finally:
                names = {row[3] for row in self._listed()}
                for path in self._folder.glob("*"):
                    if path.name not in names:
                        shutil.rmtree(path, ignore_errors=True)
