"""The index that `hybrid-es index` loads into: opened if its settings agree, or created once the input suits it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from hybrid_es import HybridIndex, IndexExistsError, IndexNotFoundError, InputError, ReadOnlyError
from hybrid_es.core.documents import Document, values_at
from hybrid_es.core.settings import Settings
from hybrid_es.readers.names import folded, listed

log = logging.getLogger(__name__)

_MODELS = ("dense", "sparse")
_SAMPLE_DOCUMENTS, _SAMPLE_CHARACTERS = 1000, 5_000_000
_PROSE_WORDS = 12


def planned(base: Settings, asked: Mapping[str, Any]) -> Settings:
    """`base` with these options, less the models, which take time to load."""
    plain = {option: value for option, value in asked.items() if option not in _MODELS}
    if "reranker" in plain and Path(plain["reranker"]).is_dir():
        plain["reranker"] = str(Path(plain["reranker"]).resolve())
    return replace(base, **plain)


def _check_agreement(name: str, saved: Settings, asked: Mapping[str, Any]) -> None:
    if saved.attached:
        raise ReadOnlyError(f'"{name}" is attached, and is never written. Load these files with your own client.')
    wanted = planned(saved, asked)
    for option in asked:
        meaning = {"text_fields": "boosts", "embed_fields": "embedded_fields"}.get(option, option)
        has = getattr(saved, option)
        if option in _MODELS:  # `open` has compared the weights
            agrees, has = (has is None) == (asked[option] is None), has and has.name
        elif option == "id_field":
            agrees = folded(wanted.id_field) == folded(has)
        else:
            agrees = getattr(wanted, meaning) == getattr(saved, meaning)
        if not agrees:
            flag, shown = "--" + option.replace("_", "-"), ",".join(has) if isinstance(has, tuple) else has
            remedy = (
                f"give --rename '{asked[option]}={has}'" if option == "id_field" else f"run: hybrid-es reindex {name}"
            )
            raise IndexExistsError(
                f'Index "{name}" exists, and its {flag} is {"none" if shown is None else shown}. Nothing was loaded. '
                f"Leave out {flag}, or {remedy}"
            )


def open_existing(name: str, opening: Mapping[str, Any], asked: Mapping[str, Any]) -> HybridIndex | None:
    models: dict[str, Any] = {leg: asked[leg] for leg in _MODELS if asked.get(leg)}
    try:
        handle = HybridIndex.open(name, **opening, **models, wait=False)
    except IndexNotFoundError:
        return None
    try:
        _check_agreement(name, handle.settings, asked)
        handle.sync()  # what an interrupted load stored is then known, and is not encoded again
    except BaseException:
        handle.close()
        raise
    return handle


def _sample(documents: Iterator[Document]) -> tuple[list[Document], bool]:
    """The first documents, and whether they are all that there are."""
    sample, size = [], 0
    for document in documents:
        sample.append(document)
        if len(sample) == _SAMPLE_DOCUMENTS or (size := size + len(repr(document))) > _SAMPLE_CHARACTERS:
            return sample, False
    return sample, True


def _check_fields(settings: Settings, sample: list[Document], whole: bool) -> None:
    """Fields cannot change without a reindex, so a slip is caught before the index is made."""
    wanted = settings.read_fields
    absent = [field for field in wanted if not any(values_at(document, field) for document in sample)]
    others = list(dict.fromkeys(name for document in sample for name in document if name not in wanted))
    for field in absent:
        if field in Settings().text_fields:
            continue
        message = f"None of the first {len(sample):,} documents has the field {field!r}."
        if whole or get_close_matches(field, others):
            raise InputError(f"{message} They have: {listed(sample[0])}. The index was not created.")
        log.warning(message)
    for name in others if absent else ():
        if any(len(value.split()) > _PROSE_WORDS for d in sample if isinstance(value := d.get(name), str)):
            log.warning(f"{name!r:.80} holds prose, but only {', '.join(wanted)} are searched. See --text-fields.")


def create_for(
    name: str, opening: Mapping[str, Any], asked: Mapping[str, Any], documents: Iterator[Document]
) -> tuple[HybridIndex, Iterator[Document]]:
    """Reads ahead, so it returns the documents as well."""
    sample, whole = _sample(documents)
    if not sample:
        raise InputError(f'There is no document to store, so "{name}" was not created.')
    _check_fields(planned(Settings(), asked), sample, whole)
    return HybridIndex.create(name, **opening, **asked), chain(sample, documents)
