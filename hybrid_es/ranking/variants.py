"""Other spellings and forms of a query's words, which a stemmer keeps apart: "colour" and "color", or a typing slip."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

_LETTERS = range(4, 31)
_SAME_START = 3
_LEAST, _MOST = 0.65, 0.9  # shares of two words' letters that match
_FULL = 0.9  # the closest variant still counts less than the word itself
_COMPARISONS = 256


class Variant(NamedTuple):
    """`word`, whose term is `id`, counts as the share `weight` of the query's term `of`."""

    word: str
    id: int
    of: int
    weight: float


def candidates(asked: Iterable[str], words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each asked word with each word that starts as it does. One with a digit is a code, which has no variants."""
    starts: dict[str, list[str]] = {}
    for word in asked:
        if len(word) in _LETTERS and word.isalpha():
            starts.setdefault(word[:_SAME_START], []).append(word)
    near = (word for word in words if word[:_SAME_START] in starts and len(word) in _LETTERS and word.isalpha())
    return islice(((own, word) for word in near for own in starts[word[:_SAME_START]]), _COMPARISONS)


def closeness(asked: str, word: str) -> float:
    """From 0, for unrelated words, to nearly 1."""
    share = SequenceMatcher(None, asked, word).ratio()
    return _FULL * min(max(share - _LEAST, 0) / (_MOST - _LEAST), 1)
