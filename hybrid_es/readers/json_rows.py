"""JSON: an object on each line, an array of objects, or objects spread over lines. All are streamed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from hybrid_es.readers.sources import MAX_ROW, TOO_LONG, UNDECODED, Row, Source, is_undecoded

# Python writes NaN for a missing number, and orjson would refuse it, and would round a very large integer.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)
_REMARK = re.compile(r"\s*(//|#|```|$)")
_BETWEEN = re.compile(r"(?:[\s,]+|(?://|#|```).*)*")
_BLOCK = 1 << 16


def _first_line(head: list[str]) -> str:
    return next((line.strip() for line in head if not _REMARK.match(line)), "")


def looks_like_json(head: list[str]) -> bool:
    return re.match(r"\{|\[\s*([{\]]|$)", _first_line(head)) is not None


def _row(line: int, value: Any, raw: str) -> Row:
    if is_undecoded(raw):
        return Row(line, {}, UNDECODED, raw)
    if not isinstance(value, dict):
        return Row(line, {}, f"it is {raw.strip():.40}, not a JSON object", raw)
    return Row(line, value)


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON: {error.msg.removesuffix(' at').lower()} at column {error.colno}"
    return "it is nested too deep" if isinstance(error, RecursionError) else "it holds a number that is too long"


def _by_line(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if len(line) == MAX_ROW and not line.endswith("\n"):
            next((piece for piece in lines if piece.endswith("\n")), None)
            yield Row(number, {}, TOO_LONG, line[:200])
        elif not _REMARK.match(line):
            try:
                yield _row(number, _DECODER.decode(line.removeprefix("\ufeff").rstrip(", \t\n")), line)
            except (ValueError, RecursionError) as error:
                yield Row(number, {}, UNDECODED if is_undecoded(line) else _cause(error), line)


class _Stream:
    """Holds little more than one value of the text at a time."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._text, self._at, self._line = "", 0, 1

    def _more(self) -> bool:
        """At least doubles what is unread, so that a long value is parsed in linear time."""
        pieces, size = [self._text[self._at :]], 0
        while size < max(len(pieces[0]), _BLOCK) and (piece := next(self._lines, "")):
            pieces.append(piece)
            size += len(piece)
        if size:
            self._text, self._at = "".join(pieces), 0
        return size > 0

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _next_character(self) -> str:
        while True:
            self._move(between.end() if (between := _BETWEEN.match(self._text, self._at)) else self._at)
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if self._text.find("\n", error.pos) >= 0:  # the fault is in a whole line, so more text cannot mend it
                    raise
                if len(self._text) - self._at >= MAX_ROW:
                    raise OverflowError from None
                if not self._more():
                    raise

    def rows(self) -> Iterator[Row]:
        inside = False
        while character := self._next_character():
            if character == "[]"[inside]:
                inside = not inside
                self._move(self._at + 1)
                continue
            try:
                value, end = self._value()
            except (ValueError, RecursionError, OverflowError) as error:
                raw = self._text[self._at : self._at + 200]
                self._move(getattr(error, "pos", self._at))
                cause = TOO_LONG if isinstance(error, OverflowError) else _cause(error)
                yield Row(self._line, {}, f"{cause}. The rest of the file was not read", raw)
                return
            yield _row(self._line, value, self._text[self._at : end])
            self._move(end)
        if inside:
            yield Row(self._line, {}, "the file ends before its array does, so it was probably cut short", "")


def read_json(source: Source, head: list[str], lines: Iterator[str]) -> Iterator[Row]:
    first = _first_line(head)
    if first == "{" or (first.startswith("[") and looks_like_json(head)):
        return _Stream(lines).rows()
    # One fault ends a stream, so it is used only where no line stands by itself.
    if source.format != "jsonl" and not any(
        line[0] == "{" and line.rstrip(", \t\n")[-1] == "}" for line in head if line
    ):
        return _Stream(lines).rows()
    return _by_line(lines)
