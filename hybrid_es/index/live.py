"""Keeps a handle on the index's current generation, through reindexes, damaged caches and forks, and follows it."""

from __future__ import annotations

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from hybrid_es.core.checks import check_range
from hybrid_es.core.errors import DamagedCacheError, HybridError, MovedError
from hybrid_es.core.results import SyncReport
from hybrid_es.core.settings import Settings
from hybrid_es.encoders.models import CrossEncoder
from hybrid_es.encoders.protocols import Reranker
from hybrid_es.encoders.suite import Encoders
from hybrid_es.engines.base import Engine, Home, cache_folder
from hybrid_es.index.generation import Generation
from hybrid_es.index.homes import ENCODED_LEGS, saved_encoders
from hybrid_es.ranking.recipe import Recipe
from hybrid_es.vectors.store import Store

log = logging.getLogger(__name__)
T = TypeVar("T")

INTERVAL = 0.5


class Live:
    """`error` is why the last attempt to follow the index failed, or None."""

    def __init__(self, home: Home, data_dir: Path, options: Mapping[str, Any]) -> None:
        self.home, self.data_dir, self.options = home, data_dir, dict(options)
        if (throttle := options.get("throttle")) is not None:
            check_range("throttle", throttle, 0.01, 1_000_000)
        self.error: str | None = None
        self._catching_up = True
        self.recipe = Recipe()
        self._closed = False
        self._inherited: list[object] = []
        self._own_process()

    def _own_process(self) -> None:
        self._pid = os.getpid()
        self._switching = threading.RLock()
        self._stop = threading.Event()
        self._loads: list[None] = []
        self._thread: threading.Thread | None = None

    @property
    def cache(self) -> Path:
        return cache_folder(self.data_dir, self.home)

    @property
    def behind(self) -> str | None:
        if self.error:
            return f"following the index failed: {self.error}"
        return "it is still catching up with the index" if self._catching_up else None

    def open(
        self, settings: Settings, encoders: Encoders | None, engine: Engine | None = None, spares: Sequence[Store] = ()
    ) -> Generation:
        return Generation(
            settings,
            engine or self.home.engine(settings),
            encoders or saved_encoders(self.home.name, settings, self.options),
            self.cache,
            companion=self.home if settings.companion else None,
            spares=spares,
            throttle=self.options.get("throttle"),
            stop=self._stop,
        )

    def start(self, settings: Settings, encoders: Encoders | None = None) -> None:
        self._current = self.open(settings, encoders)
        self._adopt(self._current, settings)
        # A model that was named to `open` has been checked. After a reindex, the index's new one takes its place.
        for leg in ENCODED_LEGS:
            if isinstance(self.options.get(leg), str | os.PathLike):
                del self.options[leg]
        if self.options.get("wait", True):
            self.sync(refresh=False)
        self._follow_in_background()

    def _follow_in_background(self) -> None:
        if self.options.get("follow", True):
            self._thread = threading.Thread(target=self._follow, name="hybrid_es-follower", daemon=True)
            self._thread.start()

    def _adopt(self, generation: Generation, settings: Settings) -> None:
        """Takes the settings that may change within a generation."""
        generation.settings, self.recipe = settings, Recipe.from_dict(settings.recipe or {})

    @property
    def current(self) -> Generation:
        if self._closed:
            raise HybridError(f'This handle on "{self.home.name}" is closed.')
        if self._pid != os.getpid():
            # Locks and threads are the parent's. Its objects are kept, so that their destructors never run here.
            old = self._current
            self._inherited += [old, self.__dict__.pop("reranker", None)]
            self._own_process()
            models = {leg: m and m.again() for leg in ENCODED_LEGS for m in [getattr(old.encoders, leg)]}
            self._current = self.open(old.settings, Encoders(old.settings, **models))
            self._follow_in_background()
        return self._current

    @cached_property
    def reranker(self) -> Reranker:
        choice = self.options.get("reranker") or self._current.settings.reranker
        if isinstance(choice, str | os.PathLike):
            return CrossEncoder.load(choice, runtime=self.options.get("runtime", "auto"))
        custom: Reranker = choice
        return custom

    def run(self, work: Callable[[Generation], T]) -> T:
        """Does `work` again on the new generation if the index was rebuilt, or the cache was damaged, under it."""
        for _ in range(3):
            generation = self.current
            try:
                return work(generation)
            except (MovedError, DamagedCacheError) as error:
                self._replace(generation, error)
        return work(self.current)

    def _replace(self, old: Generation, cause: Exception) -> None:
        with self._switching:
            if self._current is not old:
                return
            settings = self.home.read()
            same = settings.generation == old.settings.generation
            if same and isinstance(cause, DamagedCacheError):
                log.warning("Rebuilding the vector cache from the engine: %s", cause)
                old.store.discard()
            new = self.open(settings, old.encoders if same else None)
            new.on_progress = old.on_progress
            if settings.local_legs:
                new.follow(wait=True)
                new.segments.publish()
            else:
                self._catching_up = True
            self._switch(new)

    def move(self, home: Home, settings: Settings, encoders: Encoders) -> None:
        """Goes over to a generation that this handle has just built."""
        with self._switching:
            self.home = home
            self._switch(self.open(settings, encoders))

    def _switch(self, new: Generation) -> None:
        """Model and vectors change together, in one assignment."""
        old, self._current = self._current, new
        self._adopt(new, new.settings)
        if old.settings.reranker != new.settings.reranker:
            self.__dict__.pop("reranker", None)
        if old.store.folder != new.store.folder:
            log.info('Index "%s" is now at generation %s.', self.home.name, new.settings.generation)
            shutil.rmtree(old.store.folder, ignore_errors=True)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """While documents pour in, building FAISS indexes for them would be work thrown away."""
        self._loads.append(None)
        try:
            yield
        finally:
            self._loads.pop()

    def _pass(self, generation: Generation, wait: bool, refresh: bool) -> SyncReport:
        if (settings := self.home.read()).generation != generation.settings.generation:
            raise MovedError(f'Index "{self.home.name}" was rebuilt.')
        self._adopt(generation, settings)
        generation.store.check_in_place()
        if refresh:
            generation.engine.refresh()
        if settings.attached and {p.name for p in generation.engine.partitions()} != generation.store.parts().keys():
            self._catching_up = True  # its alias has moved
        report = generation.follow(wait=wait)
        self.error, self._catching_up = None, self._catching_up and report is None
        if not self._loads:
            generation.segments.publish()
            generation.segments.view()
        return report or SyncReport()

    def sync(self, *, refresh: bool, progress: Callable[[int], object] | None = None) -> SyncReport:
        self.current.on_progress = progress
        try:
            return self.run(lambda generation: self._pass(generation, True, refresh))
        finally:
            self._current.on_progress = None

    def _follow(self) -> None:
        pause = 0.0 if self.behind else INTERVAL
        while not self._stop.wait(pause):
            started = time.monotonic()
            try:
                busy = self.run(lambda generation: self._pass(generation, False, False)).encoded
            except Exception as error:
                reason, busy = str(error) or repr(error), 0
                if reason != self.error and not self._stop.is_set():
                    unexpected = not isinstance(error, HybridError)
                    log.warning('Following "%s" failed: %s', self.home.name, reason, exc_info=unexpected)
                self.error = reason
            # A huge index costs the server more to compare, so it is asked less often.
            pause = INTERVAL if busy else min(max(INTERVAL, time.monotonic() - started), 10 * INTERVAL)

    def close(self) -> None:
        if self._closed or self._pid != os.getpid():
            self._closed = True
            return
        self._stop.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(5)
        self._closed = True
        if hasattr(self, "_current"):
            self._current.store.close()
        self.home.close()
