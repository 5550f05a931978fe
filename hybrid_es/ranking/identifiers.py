"""Part numbers, error codes and addresses: finding them in a query, and knowing them exactly in a text.

A space in an identifier is a gap, which a text may write as a space, a hyphen, a dot or a slash, or leave out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

_CHARACTER = r"[^\W\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"  # scripts without spaces run right up to a token
_JOINERS = "-./+@#"
_TOKEN = rf"{_CHARACTER}+(?:(?:[{_JOINERS}:]|://|::){_CHARACTER}+)*"
_END = rf"(?![{_JOINERS}:']?\w)"
_SPACED = rf"[A-Za-z]{{2,4}}(?: \d[A-Za-z\d]*{_END}){{1,4}}(?: [A-Z]{_END}| [a-z]$)?"  # as in "KX 4417 B"
_QUANTITY = re.compile(r"\d{1,4}(\.\d+)?(-?[a-z]+(-[a-z]+)*)?|\d{1,3}[-/:]\d{1,2}")
# What word processors and typesetters make of a hyphen. An en dash before a word is punctuation.
_HYPHENS = re.compile(r"[\u2010-\u2012\u2212]|\u2013(?=\d|(?<=\d.)[A-Z]{1,2}\b)")
MOST = 4
SHORT_QUERY = 4


def _exact(tokens: list[str], short: bool) -> Iterator[str]:
    """In a sentence, a quantity such as 2019, 3.5 or 10mg is not an identifier. In a short query it may be one."""
    for token in tokens:
        token = re.sub(r"^[^\W\d]+:(?=[^:/]*\d[^:]*$)", "", token)  # a label, as in "sku:AB-12"
        marked = re.search(r"\d|[^_]_+[^_]|@|::|://|\w\w\.\w\w+[./]\w|\w\.(com|org|net|io)$", token)
        if marked and len(token) >= 3 and (short or not _QUANTITY.fullmatch(token)):
            yield token


def find(query: str, searchable: Callable[[str], object]) -> list[tuple[str, ...]]:
    """Each identifier's readings, the likeliest first. A prefix must be in capitals, or `searchable`."""
    pieces = re.findall(f"{_SPACED}|{_TOKEN}", _HYPHENS.sub("-", query))
    short = len(" ".join(pieces).split()) <= SHORT_QUERY
    found: list[tuple[str, ...]] = []
    for words in pieces:
        prefix, _, rest = words.partition(" ")
        tokens = list(_exact(words.split(), short))
        if len(rest) >= 3 and (prefix.isupper() or (short and searchable(prefix))):
            found.append((words, *tokens[:1]))
            del tokens[:1]
        for token in tokens:
            parts = re.fullmatch(r"([A-Za-z]{1,6})-?(\d.*)", token)
            found.append((token, " ".join(parts.groups())) if parts else (token,))
    return list(dict.fromkeys(found))[:MOST]


@lru_cache(64)
def _patterns(token: str) -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """What would lengthen the token at its start, the token itself, and what would lengthen it at its end."""
    joiner = f"[{_JOINERS}{':' if ':' in token else ''}]"
    itself = re.sub(r"(?<=\d)\\ (?=\d)", "[-./ ]", re.escape(token.lower())).replace("\\ ", "[-./ ]?")
    return re.compile(f"{_CHARACTER}{joiner}?\\Z"), re.compile(itself), re.compile(f"{joiner}?{_CHARACTER}")


def written(text: str, token: str) -> Iterator[str]:
    """Each way that the text writes the token: in any letter case, and not as part of a longer token."""
    before, itself, after = _patterns(token)
    text = (text if text.isascii() else _HYPHENS.sub("-", text)).lower()
    for match in itself.finditer(text):
        if not before.search(text[max(match.start() - 2, 0) : match.start()]) and not after.match(text, match.end()):
            yield match[0]


def raise_holders(scores: Mapping[str, float], held: Mapping[str, list[str]]) -> dict[str, float]:
    """Each identifier that a document holds lifts it above every document that holds fewer."""
    low, high = min(scores.values(), default=0.0), max(scores.values(), default=0.0)
    step = 2 * (high - low) or abs(high) or 1.0
    return {**scores, **{key: scores.get(key, low) + step * len(tokens) for key, tokens in held.items()}}
