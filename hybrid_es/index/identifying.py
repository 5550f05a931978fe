"""Looks up the documents that hold a query's identifiers, and puts them first."""

from __future__ import annotations

import math
from itertools import islice

from hybrid_es.core.documents import Document, id_of, leaves, pick
from hybrid_es.engines.base import Run, ranked
from hybrid_es.index.retrieval import Retrieval
from hybrid_es.ranking import identifiers

_RARE = 10  # documents; a token that more of them hold names a topic rather than a thing
_LOOK_ALIKES = 2000


def _written(retrieval: Retrieval, document: Document, token: str) -> set[str]:
    fields = retrieval.settings.boosts
    texts = [document.get(field) for field in fields]
    if not all(isinstance(text, str) for text in texts):  # paths, lists, or subfields of a field
        names = [*fields, *(field.rpartition(".")[0] for field in fields), *retrieval.settings.embedded_fields]
        texts = [value for _, value in leaves(pick(document, names))]
    return {way for text in texts for way in identifiers.written(str(text), token)}


def _look_up(retrieval: Retrieval, phrase: str, token: str) -> dict[str, set[str]]:
    """All the documents with the token, or more than `_RARE` of them. The phrase also finds its look-alikes."""
    request = retrieval.request
    for size in (2 * _RARE, 20 * _RARE, _LOOK_ALIKES):
        found = retrieval.engine.phrase(phrase, size, request.filter, retrieval.deadline)
        ways = {key: _written(retrieval, doc, token) for key, doc in found.items() if id_of(key) not in request.exclude}
        held = {key: some for key, some in ways.items() if some}
        if len(found) < size or len(held) > _RARE:
            break
    return held


def holders(retrieval: Retrieval, found: list[tuple[str, ...]]) -> dict[str, list[str]]:
    """For each identifier, the first reading that a document writes as one token, and the documents that hold it."""
    keys = {}
    for readings in found:
        for token in readings:
            held: dict[str, set[str]] = {}
            for phrase in dict.fromkeys([token, token.replace(" ", "", 1)]):
                held |= _look_up(retrieval, phrase, token)
            if any(" " not in way for ways in held.values() for way in ways):
                keys[token] = list(held)
                break
    return keys


def raised(retrieval: Retrieval, scores: Run, holders: dict[str, list[str]]) -> tuple[Run, dict[str, str]]:
    """The new order, and why each raised document is where it is."""
    held: dict[str, list[str]] = {}
    short = len(retrieval.query.split()) <= identifiers.SHORT_QUERY
    for token, keys in holders.items():
        if len(keys) > _RARE:
            if not short:
                continue
            top = retrieval.first(islice(scores, _RARE), _RARE, text=True)
            keys = [key for key, document in top.items() if _written(retrieval, document, token)] or keys[:1]
        for key in keys:
            held.setdefault(key, []).append(token)
    if not short:  # a sentence is about more than its identifier, so only the likeliest holder of each is raised
        ordered = sorted(held, key=lambda key: (-len(held[key]), -scores.get(key, -math.inf), key))
        firsts = {token: key for key in reversed(ordered) for token in held[key]}
        held = {key: held[key] for key in firsts.values()}
    if not held:
        return scores, {}
    reasons = {key: "it holds " + " and ".join(f'"{token}"' for token in tokens) for key, tokens in held.items()}
    return ranked(identifiers.raise_holders(scores, held)), reasons
