"""Pieces of a document to show or to read: highlights, and passages by their words."""

from __future__ import annotations

import html

_FRAGMENT = 200
_FRAGMENTS = 3
_PASSAGE = 1200


def highlight(text: str, matches: list[tuple[str, int, int]]) -> list[str]:
    """The fragments with the most distinct matched terms, in order, as escaped HTML with <mark> around each match."""
    groups: list[list[tuple[str, int, int]]] = []
    for span in matches:
        if not groups or (len(text) > _FRAGMENT and span[2] - groups[-1][0][1] > _FRAGMENT * 0.75):
            groups.append([])
        groups[-1].append(span)
    best = sorted(groups, key=lambda group: -len({term for term, _, _ in group}))[:_FRAGMENTS]
    return [_fragment(text, group) for group in sorted(best, key=lambda group: group[0][1])]


def _fragment(text: str, spans: list[tuple[str, int, int]]) -> str:
    first, last = spans[0][1], spans[-1][2]
    margin = _FRAGMENT if len(text) <= _FRAGMENT else max(_FRAGMENT - (last - first), 0) // 2
    start, end = max(first - margin, 0), min(last + margin, len(text))
    start = text.find(" ", start, first) + 1 or start if start else 0
    end = max(text.rfind(" ", last, end), last) if end < len(text) and " " in text[last:end] else end
    parts = []
    for _, low, high in spans:
        low = max(low, start)  # bigrams overlap
        parts += [html.escape(text[start:low]), "<mark>", html.escape(text[low:high]), "</mark>"]
        start = high
    return "".join([*parts, html.escape(text[start:end])]).replace("</mark><mark>", "")


def plain_spans(text: str) -> list[tuple[int, int]]:
    """Overlapping passages that end on a space, for an index with no dense windows."""
    spans, start = [], 0
    while start + _PASSAGE < len(text):
        end = max(text.rfind(" ", start + _PASSAGE // 2, start + _PASSAGE), 0) or start + _PASSAGE
        spans.append((start, end))
        start = text.find(" ", end - _PASSAGE // 4, end) + 1 or end - _PASSAGE // 4
    return [*spans, (start, len(text))]
