"""Chooses the engine for a name, and turns options into settings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs

from hybrid_es.core.errors import InputError
from hybrid_es.core.settings import Settings, check_name, new_generation
from hybrid_es.encoders import suite
from hybrid_es.encoders.suite import Encoders
from hybrid_es.engines.base import Home
from hybrid_es.engines.embedded_home import EmbeddedHome
from hybrid_es.index.options import Connection, Folder, IndexOptions, only

ENCODED_LEGS = ("dense", "sparse")


def data_folder(data_dir: Folder | None) -> Path:
    return platformdirs.user_data_path("hybrid_es") if data_dir is None else Path(data_dir).expanduser().absolute()


def find_home(name: str, url: str | None, data_dir: Path, options: Mapping[str, Any]) -> Home:
    connection = {option: value for option, value in only(options, Connection).items() if value is not None}
    if url is None and not connection:
        return EmbeddedHome(check_name(name), data_dir)
    if url is None and not connection.keys() & {"client", "cloud_id"}:
        raise InputError(f"{min(connection)} was given with no server to use it on. Give a URL or a cloud id.")
    from hybrid_es.engines.server_home import ServerHome  # the client takes longer to import than an embedded search
    from hybrid_es.engines.transport import Transport

    return ServerHome(check_name(name), data_dir, Transport(url, connection.pop("client", None), **connection))


def configure(base: Settings, options: Mapping[str, Any], current: Encoders | None = None) -> tuple[Settings, Encoders]:
    """A new generation: `base` with these options, and its encoders. Models not named are taken from `current`."""
    changes = only(options, IndexOptions)
    if isinstance(reranker := changes.pop("reranker", None), str | os.PathLike):
        changes["reranker"] = os.fspath(Path(reranker).resolve() if Path(reranker).is_dir() else reranker)
    choices = {leg: changes.pop(leg) for leg in ENCODED_LEGS if leg in changes}
    settings = replace(base, **changes, generation=new_generation())  # bad options fail before a model loads
    models = {leg: getattr(current, leg, None) for leg in ENCODED_LEGS}
    models |= {leg: suite.load(leg, choice, options.get("runtime", "auto")) for leg, choice in choices.items()}
    refs: dict[str, Any] = {leg: model and model.ref for leg, model in models.items()}
    if (dense := models["dense"]) and settings.dense_home == "server":
        refs["dense"] = replace(dense.ref, width=len(dense.query("a")))
    settings = replace(settings, **refs)
    return settings, Encoders(settings, **models)


def saved_encoders(name: str, settings: Settings, options: Mapping[str, Any]) -> Encoders:
    runtime = options.get("runtime", "auto")
    models = {
        leg: suite.load_saved(name, leg, getattr(settings, leg), options.get(leg), runtime) for leg in ENCODED_LEGS
    }
    return Encoders(settings, **models)
