"""The keyword options of `HybridIndex`'s methods."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import Filter
from hybrid_es.encoders.protocols import Reranker
from hybrid_es.encoders.suite import ModelChoice
from hybrid_es.ranking.fusion import Fusion
from hybrid_es.ranking.recipe import Recipe

Folder = str | os.PathLike[str]


class Connection(TypedDict, total=False):
    client: Any
    api_key: str | tuple[str, str] | None
    basic_auth: tuple[str, str] | None
    ca_certs: Folder | None
    cloud_id: str | None


class ModelOptions(TypedDict, total=False):
    dense: ModelChoice
    sparse: ModelChoice
    reranker: Folder | Reranker | None


class IndexOptions(ModelOptions, total=False):
    """Saved with the index."""

    text_fields: Sequence[str]
    embed_fields: Sequence[str] | None
    id_field: str
    language: str
    k1: float
    b: float
    bm25_query: dict[str, Any] | None
    dense_home: str
    sparse_home: str
    windows: bool
    shards: int
    companion: bool


class OpenOptions(Connection, ModelOptions, total=False):
    """These last as long as the handle."""

    runtime: str
    wait: bool
    follow: bool
    throttle: float | None


class CreateOptions(OpenOptions, IndexOptions, total=False):
    pass


class ReindexOptions(Connection, IndexOptions, total=False):
    url: str | None


class SearchOptions(TypedDict, total=False):
    size: int
    offset: int
    filter: Filter | list[Filter] | None
    legs: Sequence[str] | None
    fusion: Fusion | Recipe | Literal["best"] | None
    rerank: int
    rerank_blend: bool
    depth: int | None
    timeout: float | None
    strict: bool
    min_score: float | Mapping[str, float] | None
    routing: str | Sequence[str] | None
    params: Mapping[str, Any] | None
    exclude: Sequence[str | int]
    fields: Sequence[str] | None
    highlight: bool
    facets: Sequence[str]
    collapse: str | None
    passages: int


def check_names(given: Mapping[str, Any], known: Any) -> None:
    if unknown := given.keys() - known.__optional_keys__:
        raise InputError(f"Unknown option {min(unknown)!r}. Choose from: {', '.join(sorted(known.__optional_keys__))}.")


def only(given: Mapping[str, Any], known: Any) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in known.__optional_keys__}
