"""Options that several commands share."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import orjson

from hybrid_es.core.errors import InputError
from hybrid_es.ranking.fusion import RRF, Weighted
from hybrid_es.ranking.recipe import Recipe

Command = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on standard output.")
filter_option = click.option(
    "--filter", "filters", multiple=True, help="city=Oslo, 'year>=2020', 'status!=draft' or JSON. May be repeated."
)
runtime_option = click.option(
    "--runtime", type=click.Choice(["auto", "int8", "fp32", "torch"]), default="auto", help="What runs the models."
)


def names(context: object, parameter: object, value: str | None) -> list[str] | None:
    """A click callback for a comma-separated list."""
    return None if value is None else [name.strip() for name in value.split(",") if name.strip()]


def json_value(text: str, what: str) -> Any:
    """JSON, or the name of a file that holds it."""
    try:
        return orjson.loads(text if text.lstrip().startswith("{") else Path(text).read_text("utf-8-sig"))
    except (ValueError, OSError) as error:
        raise InputError(f"{what} is neither JSON nor a file of it: {error}") from None


def fusion_value(context: object, parameter: object, value: str | None) -> Any:
    """A click callback for `--fusion`."""
    named = {None: None, "best": "best", "rrf": RRF(), "weighted": Weighted()}
    return named[value] if value in named else Recipe.from_dict(json_value(value or "", "--fusion"))


def _gathered(name: str, options: list[Any], build: Callable[..., dict[str, Any]], keys: list[str]) -> Command:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> Any:
            given = {key: value for key in keys if (value := arguments.pop(key)) not in (None, "")}
            return command(**arguments, **{name: build(**given)})

        return functools.reduce(lambda function, option: option(function), reversed(options), wrapper)

    return decorate


def _import_client() -> None:
    """The client loads each of these that is installed, which takes a quarter of a cold search. We use none."""
    unused = {"aiohttp", "httpx", "requests", "pyarrow"} - sys.modules.keys()
    absent: dict[str, Any] = dict.fromkeys(unused)
    sys.modules.update(absent)
    try:
        import_module("elasticsearch")
    finally:
        for name in unused:
            del sys.modules[name]


def _place(user: str | None = None, password: str | None = None, **given: Any) -> dict[str, Any]:
    if (user is None) != (password is None):
        raise InputError("--user and --password (or HYBRID_ES_PASSWORD) go together.")
    if given.keys() & {"url", "cloud_id"}:
        _import_client()
    return given | ({"basic_auth": (user, password)} if user else {})


_PLACE = {
    "url": "The server. Without one, the index is embedded.",
    "data_dir": "The folder for embedded indices and local vectors.",
    "api_key": "The server's API key.",
    "user": "The user on the server.",
    "password": "That user's password.",
    "ca_certs": "The certificate that signed the server's.",
    "cloud_id": "An Elastic Cloud id, in place of --url.",
}
place_options = _gathered(
    "place",
    [
        click.option("--" + key.replace("_", "-"), envvar=f"HYBRID_ES_{key.upper()}", show_envvar=True, help=text)
        for key, text in _PLACE.items()
    ],
    _place,
    list(_PLACE),
)
"""Gives the command `place`: the keyword arguments that tell `HybridIndex.open` where the index is."""


def _settings(**given: Any) -> dict[str, Any]:
    if "bm25_query" in given:
        given["bm25_query"] = json_value(given["bm25_query"], "--bm25-query")
    return given | {leg: None for leg in ("dense", "sparse") if given.get(leg, "").lower() == "none"}


_SETTINGS: dict[str, dict[str, Any]] = {
    "text_fields": {"callback": names, "help": "Fields for BM25, with boosts: 'title^2,text'."},
    "embed_fields": {"callback": names, "help": "Fields to encode, if not the text fields."},
    "language": {"help": "The analyser's language. [default: english]"},
    "dense": {"help": "A sentence-transformers model or folder, or none."},
    "sparse": {"help": "A SPLADE model or folder, or none."},
    "dense_home": {"type": click.Choice(["faiss", "server"]), "help": "Where dense vectors are searched."},
    "sparse_home": {"type": click.Choice(["faiss", "server"]), "help": "Where sparse vectors are searched."},
    "reranker": {"help": "The cross-encoder for --rerank."},
    "windows": {"default": None, "help": "Encode all of a long document, or only its start."},
    "bm25_query": {"help": 'Your own query, as JSON or a file, with "{{query}}" where the text goes.'},
    "k1": {"type": float, "help": "BM25's k1."},
    "b": {"type": float, "help": "BM25's b."},
    "shards": {"type": click.IntRange(1), "help": "The number of shards."},
}
settings_options = _gathered(
    "settings",
    [
        click.option("--windows/--no-windows" if key == "windows" else "--" + key.replace("_", "-"), **details)
        for key, details in _SETTINGS.items()
    ],
    _settings,
    list(_SETTINGS),
)
"""Gives the command `settings`: the index options that the user typed, and no others."""
