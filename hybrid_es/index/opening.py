"""The three ways to come by an index."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hybrid_es.core.errors import IndexExistsError, IndexNotFoundError, InputError
from hybrid_es.core.settings import DEFAULT_DENSE, Settings
from hybrid_es.index.homes import ENCODED_LEGS, configure, data_folder, find_home, saved_encoders
from hybrid_es.index.live import Live
from hybrid_es.index.options import CreateOptions, Folder, IndexOptions, OpenOptions, check_names, only


@contextmanager
def _starting(name: str, url: str | None, data_dir: Folder | None, options: Mapping[str, Any]) -> Iterator[Live]:
    folder = data_folder(data_dir)
    live = Live(find_home(name, url, folder, options), folder, only(options, OpenOptions))
    try:
        yield live
    except BaseException:
        live.close()
        raise


def _refuse(options: Mapping[str, Any], names: tuple[str, ...], why: str) -> None:
    check_names(options, CreateOptions)
    if given := [name for name in names if name in options]:
        raise InputError(f"{given[0]} {why}")


def create(name: str, url: str | None, data_dir: Folder | None, options: Mapping[str, Any]) -> Live:
    _refuse(options, ("companion",), "is for attached indices. An index of ours holds its own encodings.")
    with _starting(name, url, data_dir, options) as live:
        live.home.check_free()
        settings, encoders = configure(Settings(), {"dense": DEFAULT_DENSE, **options})
        live.home.create(settings)
        live.start(settings, encoders)
    return live


def open_(name: str, url: str | None, data_dir: Folder | None, options: Mapping[str, Any]) -> Live:
    check_names(options, OpenOptions)
    with _starting(name, url, data_dir, options) as live:
        live.start(live.home.read())
    return live


def attach(name: str, url: str | None, data_dir: Folder | None, options: Mapping[str, Any]) -> Live:
    _refuse(options, ("k1", "b", "shards", "id_field"), "belongs to the attached index, which is never changed.")
    with _starting(name, url, data_dir, options) as live:
        try:
            saved: Settings | None = live.home.read()
        except IndexNotFoundError:
            saved = None
        if saved is None or not saved.attached:
            plain = {option: value for option, value in options.items() if option not in ENCODED_LEGS}
            resolved = live.home.resolve(configure(Settings(attached=True), plain)[0])
            models = {"dense": options.get("dense", DEFAULT_DENSE), "sparse": options.get("sparse")}
            settings, encoders = configure(resolved, {**models, "runtime": options.get("runtime", "auto")})
            live.home.create(settings)
        else:
            settings, encoders = saved, saved_encoders(name, saved, options)
            asked = {k: v for k, v in only(options, IndexOptions).items() if k not in (*ENCODED_LEGS, "reranker")}
            again = live.home.resolve(configure(saved, asked)[0])
            if changed := [option for option in asked if getattr(again, option) != getattr(saved, option)]:
                raise IndexExistsError(
                    f'"{name}" is already attached, with {changed[0]}={getattr(saved, changed[0])!r}. '
                    f"To change that, run: hybrid-es reindex {name}"
                )
        live.start(settings, encoders)
    return live
