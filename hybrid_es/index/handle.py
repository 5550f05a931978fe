"""`HybridIndex`: the one way in. The CLI, the service and the evaluation all call this."""

from __future__ import annotations

import shutil
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

from hybrid_es.core.documents import Document, id_of, to_ids
from hybrid_es.core.errors import AddReport, InputError, ReadOnlyError
from hybrid_es.core.filters import Filter, all_of, check_filter
from hybrid_es.core.process import in_turn, on_every_core, pool
from hybrid_es.core.results import SearchResult, Status, SyncReport
from hybrid_es.core.settings import Settings
from hybrid_es.engines.base import cache_folder
from hybrid_es.index import checking, opening, reindexing, searching, shorthand
from hybrid_es.index.generation import Generation
from hybrid_es.index.homes import data_folder, find_home
from hybrid_es.index.live import Live
from hybrid_es.index.options import (
    Connection,
    CreateOptions,
    Folder,
    OpenOptions,
    ReindexOptions,
    SearchOptions,
    check_names,
)
from hybrid_es.index.request import Request, check_query
from hybrid_es.index.scope import WriteScope
from hybrid_es.index.writing import Load
from hybrid_es.ranking.fusion import Fusion
from hybrid_es.ranking.recipe import Recipe, best
from hybrid_es.readers.frames import is_frame, read_frame

Progress = Callable[[int], object]
"""Called with the number of documents just finished."""

_BATCH = 1000


class HybridIndex:
    """A handle on one index. It is safe to share between threads, and to use in a forked child."""

    def __init__(self, live: Live, parent: HybridIndex | None = None, scope: Filter | None = None) -> None:
        """Use `create`, `open` or `attach`."""
        self._live, self._parent, self._scope = live, parent, scope
        if parent is None:
            weakref.finalize(self, live.close)

    @classmethod
    def create(
        cls, name: str, url: str | None = None, data_dir: Folder | None = None, **options: Unpack[CreateOptions]
    ) -> Self:
        """Makes a new index: on the server if one is given, else embedded. It never overwrites one."""
        return cls(opening.create(name, url, data_dir, options))

    @classmethod
    def open(
        cls, name: str, url: str | None = None, data_dir: Folder | None = None, **options: Unpack[OpenOptions]
    ) -> Self:
        """Opens an index with its saved settings. A model that is not the index's own is refused."""
        return cls(opening.open_(name, url, data_dir, options))

    @classmethod
    def attach(
        cls, name: str, url: str | None = None, data_dir: Folder | None = None, **options: Unpack[CreateOptions]
    ) -> Self:
        """Adds hybrid search to an index or alias that other programs write. It is never written to."""
        return cls(opening.attach(name, url, data_dir, options))

    @staticmethod
    def drop(name: str, url: str | None = None, data_dir: Folder | None = None, **options: Unpack[Connection]) -> None:
        """Deletes an index of ours. Of an attached index, it deletes only our settings and encodings."""
        check_names(options, Connection)
        home = find_home(name, url, data_folder(data_dir), options)
        try:
            home.drop()
            shutil.rmtree(cache_folder(data_folder(data_dir), home), ignore_errors=True)
        finally:
            home.close()

    @property
    def name(self) -> str:
        return self._live.home.name

    @property
    def settings(self) -> Settings:
        return self._live.current.settings

    @property
    def recipe(self) -> Recipe:
        """What `fusion=None` means."""
        return self._live.recipe

    @property
    def behind(self) -> str | None:
        """Why the local vectors may not be current, or None. It asks nothing of the engine."""
        return self._live.behind

    def scoped(self, filter: Filter | list[Filter]) -> HybridIndex:
        """A handle that reads and writes only the documents that match. No call on it can widen that."""
        if (checked := check_filter(filter)) is None:
            raise InputError("scoped() needs a filter.")
        return HybridIndex(self._live, self, all_of(self._scope, checked))

    def where(self, *conditions: str) -> Filter | None:
        """The filter for conditions such as "city=New York" and "year>=2020", all of which must hold."""
        return self._live.run(lambda generation: shorthand.parse(generation.engine, conditions))

    def exact(self, field: str, clause: Callable[[str], Filter]) -> Filter:
        """`clause` for the name under which `field` matches exactly. A field that has none is refused."""
        return self._live.run(lambda generation: generation.engine.exact(field, clause))

    def _write_scope(self) -> WriteScope | None:
        if self.settings.attached:
            raise ReadOnlyError(f'"{self.name}" is attached, and is never written. Write with your own client.')
        return None if self._scope is None else WriteScope(self._scope, self.settings.boosts)

    def _whole(self, action: str) -> Live:
        if self._scope is not None:
            raise ReadOnlyError(f"A scoped handle cannot {action}.")
        return self._live

    def add(self, documents: Iterable[Mapping[str, Any]], *, progress: Progress | None = None) -> AddReport:
        """Stores or replaces documents by id. They are durable and searchable when it returns.

        If any fail, the rest are stored, and then `AddError` is raised.
        """
        if is_frame(documents):
            documents = read_frame(documents, id_field=self.settings.id_field, text_fields=self.settings.read_fields)
        if isinstance(documents, Mapping | str | bytes) or not isinstance(documents, Iterable):
            raise InputError("add takes a list or other iterable of documents. For one, pass [document].")
        return Load(self._live, self._write_scope(), progress).run(documents)

    def delete(self, ids: Iterable[str | int]) -> int:
        """Returns how many of the documents existed."""
        scope, wanted, count = self._write_scope(), to_ids(ids), 0

        def delete(generation: Generation) -> None:
            nonlocal count
            deleted = generation.engine.delete(some, scope.owns if scope else None)
            count += len(deleted)
            generation.store.remove(deleted)

        for start in range(0, len(wanted), 10 * _BATCH):
            some = wanted[start : start + 10 * _BATCH]
            self._live.run(delete)
        return count

    def get(self, ids: Iterable[str | int]) -> dict[str, Document]:
        """The documents that exist, in the order asked."""
        wanted = to_ids(ids)
        found = self._live.run(lambda generation: generation.engine.get(wanted, self._scope))
        by_id = {id_of(key): found[key] for key in sorted(found, reverse=True)}
        return {id: by_id[id] for id in wanted if id in by_id}

    def export(self, filter: Filter | None = None) -> Iterator[tuple[str, Document]]:
        """Each id with its document, read a page at a time."""
        within = all_of(self._scope, check_filter(filter))
        keys = self._live.run(lambda generation: generation.engine.keys(within, None))
        for start in range(0, len(keys), _BATCH):
            some = keys[start : start + _BATCH]
            found = self._live.run(lambda generation: generation.engine.fetch(some, within, None, None))  # noqa: B023
            yield from ((id_of(key), found[key]) for key in some if key in found)

    def __len__(self) -> int:
        return self._live.run(lambda generation: sum(generation.engine.count(self._scope).values()))

    def __bool__(self) -> bool:
        return True

    def _search(self, query: str, options: Mapping[str, Any], inline: bool = False) -> SearchResult:
        live = self._live

        def search(generation: Generation) -> SearchResult:
            request = Request.of(options, generation.settings, live.recipe, self._scope)
            work = partial(searching.search, live, generation, query, request)
            waits = generation.engine.remote or generation.encoders.custom  # for a network, so it leaves its core free
            return work(inline) if inline or waits or not request.queues else in_turn(work)

        return live.run(search)

    def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        """Runs the legs side by side and fuses them. The query is plain text, never syntax."""
        return self._search(check_query(query), options)

    def search_many(self, queries: Sequence[str], **options: Unpack[SearchOptions]) -> list[SearchResult]:
        """The results that `search` would give, in order, using every core."""
        if isinstance(queries, str) or not isinstance(queries, Iterable):
            raise InputError("search_many takes a list of queries. For one, use search.")
        checked = list(map(check_query, queries))
        search = partial(self._search, options=options, inline=len(checked) > 1)
        pressed = options.get("timeout") or options.get("rerank")  # more at once would bring each nearer its deadline
        return on_every_core("queries", search, checked, waits=self._live.current.engine.remote and not pressed)

    async def asearch(self, query: str, **options: Unpack[SearchOptions]) -> SearchResult:
        """`search`, without blocking the event loop."""
        import asyncio

        return await asyncio.wrap_future(pool("async", 32).submit(self.search, query, **options))

    def sync(self, *, progress: Progress | None = None) -> SyncReport:
        """Returns once the local vectors hold every write made before the call."""
        return self._live.sync(refresh=True, progress=progress)

    def status(self, *, verify: bool = False) -> Status:
        """`verify` compares every document in the engine with FAISS."""
        live = self._whole("show the whole index's status")
        return live.run(lambda generation: checking.status(live, generation, verify))

    def save_recipe(self, recipe: Recipe | Fusion | str) -> None:
        """Makes this the meaning of `fusion=None`, for every searcher."""
        live = self._whole("save a recipe")
        chosen: Any = best(self.settings) if recipe == "best" else recipe
        plain = (chosen if isinstance(chosen, Recipe) else Recipe(chosen)).to_dict()
        Request.of({"fusion": chosen}, self.settings, live.recipe, None)
        live.home.save(replace(live.home.read(), recipe=plain))
        live.sync(refresh=False)

    def reindex(self, *, progress: Progress | None = None, **options: Unpack[ReindexOptions]) -> None:
        """Rebuilds the index with these options changed, while it is searched and written.

        With `url` or `client`, it moves an embedded index to that server.
        """
        check_names(options, ReindexOptions)
        reindexing.reindex(self._whole("reindex"), options, progress)

    def close(self) -> None:
        """Stops following. A scoped handle lasts as long as the one that it came from."""
        if self._parent is None:
            self._live.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<HybridIndex {self.name!r}, {self._live.home.description}>"
