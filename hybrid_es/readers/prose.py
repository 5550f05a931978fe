"""A file of text or Markdown, as one document."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from hybrid_es.readers.sources import MAX_ROW, TOO_LONG, UNDECODED, Row, Source, is_undecoded, printable

_FRONT_MATTER = re.compile(r"---\n(.*?\n)---\n", re.DOTALL)
_STATED_TITLE = re.compile(r"^title:[ \t]*(\S.*)", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(r"#{1,6} +(\S.*)|(\S.*)\n={3,} *\n")


def _title(text: str) -> str | None:
    """From the front matter, or a heading that opens the text: a `#` further down may be a comment in code."""
    front = _FRONT_MATTER.match(text)
    if front and (stated := _STATED_TITLE.search(front[1])):
        return stated[1].strip().strip("\"'")
    heading = _HEADING.match(text[front.end() if front else 0 :].lstrip())
    return heading and (heading[1] or heading[2]).strip().removesuffix(" #")


def read_prose(source: Source, lines: Iterator[str], id_field: str) -> Row:
    """The text is kept whole, so a passage's offsets are offsets in the file, with its line ends as `\\n`."""
    id, parts, size = printable(source.id), [], 0
    for line in lines:
        parts.append(line)
        if (size := size + len(line)) >= MAX_ROW:
            return Row(1, {id_field: id}, TOO_LONG)
        if is_undecoded(line):
            return Row(len(parts), {id_field: id}, UNDECODED, line)
    text = "".join(parts)
    return Row(1, {id_field: id, "title": _title(text) or Path(id).stem, "text": text})
