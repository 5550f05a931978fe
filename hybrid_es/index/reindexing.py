"""Builds the next generation beside the live one, and switches to it with no downtime and no lost write."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hybrid_es.core.documents import to_json
from hybrid_es.core.encoding import Encoding
from hybrid_es.core.errors import EngineError, HybridError, InputError
from hybrid_es.core.files import disk_errors, locked, read_json, write_json
from hybrid_es.engines.base import Item, Record
from hybrid_es.engines.embedded_home import EmbeddedHome
from hybrid_es.index.generation import Generation
from hybrid_es.index.homes import ENCODED_LEGS, configure, find_home
from hybrid_es.index.live import Live
from hybrid_es.index.options import Connection, only
from hybrid_es.index.writing import commit
from hybrid_es.vectors.follower import Follower
from hybrid_es.vectors.store import Store

_SHORT_PASS = 1.0  # seconds; writers wait for the last pass, so it starts only once passes are this short
_MOST_PASSES = 10


def _mirror(old: Generation, new: Generation, ledger: Store, progress: Callable[[int], object] | None) -> Follower:
    """A follower of the old generation that writes to the new one. `ledger` records the versions it has copied."""

    def copy(records: list[Record]) -> Iterator[tuple[list[Record], int]]:
        groups = new.with_encodings(records)
        encoded = [record for group, _, _ in groups for record in group]
        items = [Item(r.key, r.document, to_json(r.document), r.digest or b"", r.encoding or b"") for r in encoded]
        if failed := commit(new, items, None)[0]:
            key, reason = next(iter(failed.items()))
            raise EngineError(f"The reindex stopped, and the index is as it was. {key!r} could not be copied: {reason}")
        if progress:
            progress(len(items))
        yield [record._replace(encoding=Encoding().pack()) for record in encoded], 0

    return Follower(old.engine, ledger, None, copy, lambda keys: new.store.remove(new.engine.delete(keys)))


def _copy(live: Live, target: Live, old: Generation, new: Generation, progress: Callable[[int], object] | None) -> None:
    ledger = Store(live.cache / "copied")
    shutil.rmtree(ledger.folder, ignore_errors=True)
    mirror = _mirror(old, new, ledger, progress)
    for _ in range(_MOST_PASSES):
        started = time.monotonic()
        old.engine.refresh()
        mirror.follow()
        new.segments.publish()
        if time.monotonic() - started < _SHORT_PASS:
            break
    with live.home.blocked(old.settings):
        old.engine.refresh(required=True)
        mirror.follow()
        if not mirror.is_level() or len(ledger) != sum(new.engine.count(None).values()):
            raise EngineError("The reindex stopped, and the index is as it was: the copy does not match it.")
        target.home.swap(new.settings)
        if target is not live and isinstance(live.home, EmbeddedHome):
            live.home.retire(target.home.description)
    ledger.close()
    shutil.rmtree(ledger.folder, ignore_errors=True)


def _destination(live: Live, options: Mapping[str, Any]) -> Live:
    if options.get("url") is None and all(value is None for value in only(options, Connection).values()):
        return live
    if not isinstance(live.home, EmbeddedHome):
        raise InputError("Only an embedded index can be moved. Between servers, use export and index, or a snapshot.")
    home = find_home(live.home.name, options.get("url"), live.data_dir, options)
    home.check_free()
    return Live(home, live.data_dir, live.options)


def reindex(live: Live, options: Mapping[str, Any], progress: Callable[[int], object] | None) -> None:
    with disk_errors(live.cache), locked(live.cache / "reindex.lock", wait=False) as held:
        if not held:
            raise HybridError(f'Index "{live.home.name}" is already being reindexed.')
        live.sync(refresh=False)
        old, target = live.current, _destination(live, options)
        settings, encoders = configure(
            old.settings, {**options, "runtime": live.options.get("runtime", "auto")}, old.encoders
        )
        if settings.companion != old.settings.companion:
            raise InputError("To add or remove a companion index, drop the attachment and attach again.")
        if settings.attached:
            settings = live.home.resolve(settings)
            encoders = encoders.under(settings)

        # What an interrupted attempt encoded is not encoded again.
        note = target.cache / "reindex.json"
        abandoned = read_json(note) if note.exists() else None
        spare = Store(target.cache / abandoned) if abandoned not in (None, old.settings.generation) else None
        write_json(note, settings.generation)
        engine = None if settings.attached else target.home.stage(settings)
        new = target.open(settings, encoders, engine, [old.store, *([] if spare is None else [spare])])
        if settings.attached:
            new.on_progress = progress
            new.follow(wait=True)
            new.segments.publish()
            live.home.save(settings)
        else:
            _copy(live, target, old, new, progress)
        note.unlink()
        if spare is not None:
            shutil.rmtree(spare.folder, ignore_errors=True)

        live.options |= {
            leg: None if isinstance(options[leg], str) else options[leg] for leg in ENCODED_LEGS if leg in options
        }
        live.move(target.home, settings, encoders)
        live.sync(refresh=False)
