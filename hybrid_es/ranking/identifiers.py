"""Part numbers, error codes and addresses: finding them in a query, and knowing them exactly in a text."""

from __future__ import annotations

import re
from collections.abc import Mapping

_CHARACTER = r"[^\W\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"  # scripts without spaces run right up to a token
_JOINERS = "-./+@#"
_TOKEN = re.compile(rf"{_CHARACTER}+(?:(?:[{_JOINERS}:]|://|::){_CHARACTER}+)*")
_QUANTITY = re.compile(r"\d{1,4}(\.\d+)?(-?[a-z]+(-[a-z]+)*)?|\d{1,3}[-/:]\d{1,2}")
MOST = 4
SHORT_QUERY = 4


def find(query: str) -> list[str]:
    """In a sentence, a quantity such as 2019, 3.5 or 10mg is not an identifier. In a short query it may be one."""
    tokens = _TOKEN.findall(query)
    found = []
    for token in tokens:
        token = re.sub(r"^[^\W\d]+:(?=[^:/]*\d[^:]*$)", "", token)  # a label, as in "sku:AB-12"
        marked = re.search(r"\d|[^_]_+[^_]|@|::|://|\w\w\.\w\w+[./]\w|\w\.(com|org|net|io)$", token)
        if marked and len(token) >= 3 and (len(tokens) <= SHORT_QUERY or not _QUANTITY.fullmatch(token)):
            found.append(token)
    return list(dict.fromkeys(found))[:MOST]


def holds(text: str, token: str) -> bool:
    """Whatever the letter case, and not as part of a longer token."""
    joiner = f"[{_JOINERS}{':' if ':' in token else ''}]"
    text, token = text.lower(), token.lower()
    before, after = re.compile(f"{_CHARACTER}{joiner}?\\Z"), re.compile(f"{joiner}?{_CHARACTER}")
    start = text.find(token)
    while start >= 0:
        if not before.search(text[max(start - 2, 0) : start]) and not after.match(text, start + len(token)):
            return True
        start = text.find(token, start + 1)
    return False


def raise_holders(scores: Mapping[str, float], held: Mapping[str, list[str]]) -> dict[str, float]:
    """Each identifier that a document holds lifts it above every document that holds fewer."""
    low, high = min(scores.values(), default=0.0), max(scores.values(), default=0.0)
    step = 2 * (high - low) or abs(high) or 1.0
    return {**scores, **{key: scores.get(key, low) + step * len(tokens) for key, tokens in held.items()}}
