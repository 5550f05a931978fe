"""Cuts a text that is longer than a model's limit into overlapping windows."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any, NamedTuple

OVERLAP = 0.25
HEADING_SHARE = 0.25


class Window(NamedTuple):
    tokens: list[int]
    text: str
    start: int
    end: int


def cut(encoded: Any, text: str, room: int, *, whole: bool, heading: int = 0) -> list[Window]:
    """Windows of at most `room` tokens that start on a word. With `whole` they cover the text; else there is one.

    `encoded` is the tokenizer's reading of the text. The first `heading` characters are repeated at the start of each
    later window, if they are few.
    """
    tokens = encoded.ids
    if len(tokens) <= room:
        return [Window(tokens, text, 0, len(text))]
    span, word = encoded.token_to_chars, encoded.token_to_word
    lead = bisect_right(range(room), heading, key=lambda i: span(i)[1]) if heading else 0
    title, lead = (text[:heading] + " ", lead) if 0 < lead <= room * HEADING_SHARE else ("", 0)
    last, end = room, span(room - 1)[1]
    windows = [Window(tokens[:room], text[:end], 0, end)]
    while whole and last < len(tokens):
        first = last - int(room * OVERLAP)
        first = next((i for i in range(first, last) if word(i) != word(i - 1)), first)
        last = min(first + room - lead, len(tokens))
        start, end = span(first)[0], span(last - 1)[1]
        windows.append(Window(tokens[:lead] + tokens[first:last], title + text[start:end], start, end))
    return windows
