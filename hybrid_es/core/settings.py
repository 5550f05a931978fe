"""What an index remembers about itself."""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import xxhash

from hybrid_es.core.analysis import check_language
from hybrid_es.core.checks import check_range
from hybrid_es.core.documents import RESERVED, to_json
from hybrid_es.core.errors import FormatError, InputError

FORMAT = 1
DEFAULT_DENSE = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def check_name(name: str) -> str:
    """A name is one index, never a pattern or a path."""
    if not isinstance(name, str) or not re.fullmatch(r"(?![_-]|\.+$)[\w.@=+-]{1,200}", name) or name != name.lower():
        raise InputError(
            f"{name!r} is not an index name. Use lower-case letters, digits, '-', '_' and '.'; "
            "wildcards, commas and _all are refused."
        )
    return name


def new_generation() -> str:
    return uuid.uuid4().hex[:12]


def _field_names(option: str, names: Sequence[str]) -> tuple[str, ...]:
    if isinstance(names, str) or not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(f"{option} must be a list of field names, not {names!r}.")
    for name in names:
        if "*" in name or name.split("^")[0].split(".")[0] in (RESERVED, ""):
            raise InputError(f"{option} cannot hold {name!r}: name each field, and none under {RESERVED!r}.")
    return tuple(names)


@dataclass(frozen=True)
class ModelRef:
    """`fingerprint` covers the weights and prefixes. A `custom` encoder must be passed to every `open`.

    `width` is recorded only where the server's mapping needs it.
    """

    name: str
    fingerprint: str
    revision: str | None = None
    custom: bool = False
    width: int | None = None


@dataclass(frozen=True)
class Settings:
    text_fields: Sequence[str] = ("title", "text")
    embed_fields: Sequence[str] | None = None
    id_field: str = "id"
    language: str = "english"
    k1: float = 1.2
    b: float = 0.75
    bm25_query: dict[str, Any] | None = None
    dense: ModelRef | None = None
    sparse: ModelRef | None = None
    dense_home: str = "faiss"
    sparse_home: str = "faiss"
    windows: bool = True
    reranker: str = DEFAULT_RERANKER
    recipe: dict[str, Any] | None = None
    shards: int = 1
    attached: bool = False
    companion: bool = False
    generation: str = field(default_factory=new_generation)

    def __post_init__(self) -> None:
        object.__setattr__(self, "language", check_language(self.language))
        object.__setattr__(self, "text_fields", _field_names("text_fields", self.text_fields))
        if self.embed_fields is not None:
            object.__setattr__(self, "embed_fields", _field_names("embed_fields", self.embed_fields))
        if not all(math.isfinite(boost) and boost > 0 for boost in self.boosts.values()):
            raise InputError(f"A boost must be a positive number, as in 'title^2': {list(self.text_fields)}.")
        check_range("k1", self.k1, 0, 1000)
        check_range("b", self.b, 0, 1)
        check_range("shards", self.shards, 1, 1024, whole=True)
        for option, home in (("dense_home", self.dense_home), ("sparse_home", self.sparse_home)):
            if home not in ("faiss", "server"):
                raise InputError(f"{option} must be 'faiss' or 'server', not {home!r}.")
            if self.attached and home == "server":
                raise InputError(f"An attached index is never written, so its {option} must be 'faiss'.")

    @cached_property
    def boosts(self) -> dict[str, float]:
        try:
            parts = (spec.partition("^") for spec in self.text_fields)
            return {name: float(boost or 1) for name, _, boost in parts}
        except ValueError:
            raise InputError(f"A boost must be a number, as in 'title^2': {list(self.text_fields)}.") from None

    @cached_property
    def embedded_fields(self) -> tuple[str, ...]:
        return tuple(self.embed_fields or self.boosts)

    @cached_property
    def read_fields(self) -> list[str]:
        """The fields that some leg reads."""
        return list(dict.fromkeys([*self.boosts, *self.embedded_fields]))

    @cached_property
    def legs(self) -> tuple[str, ...]:
        return ("bm25", *(["dense"] if self.dense else []), *(["sparse"] if self.sparse else []))

    @cached_property
    def local_legs(self) -> tuple[str, ...]:
        """The legs that FAISS serves."""
        return tuple(leg for leg in self.legs[1:] if getattr(self, f"{leg}_home") == "faiss")

    @cached_property
    def fingerprint(self) -> int:
        """Changes with anything that changes a text's encoding, and never with the runtime."""
        models = [model and model.fingerprint for model in (self.dense, self.sparse)]
        return xxhash.xxh3_64_intdigest(to_json([models, self.embedded_fields, self.windows, self.language]))

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], name: str) -> Settings:
        fields = dict(stored)
        if (version := fields.pop("format", None)) != FORMAT:
            raise FormatError(
                f'Index "{name}" has format {version}, and this hybrid_es reads format {FORMAT}. '
                "It was left untouched. Upgrade hybrid_es to open it."
            )
        try:
            return cls(**{**fields, **{leg: ModelRef(**fields[leg]) for leg in ("dense", "sparse") if fields[leg]}})
        except (TypeError, KeyError) as error:
            raise FormatError(f'The settings of index "{name}" are damaged: {error}.') from None
