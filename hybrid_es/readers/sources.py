"""Files, folders and standard input, as lines of text."""

from __future__ import annotations

import gzip
import io
import logging
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from hybrid_es.core.documents import MAX_DOCUMENT_BYTES
from hybrid_es.core.errors import InputError

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]

STDIN = "-"
REJECTS_SUFFIX = ".rejects.jsonl"
MAX_ROW = 3 * MAX_DOCUMENT_BYTES  # characters; escapes make a document longer in a file than in the index
TOO_LONG = f"it is longer than {MAX_ROW:,} characters"
UNDECODED = "it is not UTF-8. Save the file as UTF-8, or name its encoding with --encoding"
FORMATS = {
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    ".csv": "csv",
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".mdx", ".rst"), "text"),
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_HEAD_LINES, _HEAD_CHARACTERS = 60, 1_000_000


@dataclass(frozen=True, slots=True)
class Row:
    """One record, which starts on `line`. A bad one has an `error`, and `raw` holds what could not be read."""

    line: int
    values: dict[str, Any]
    error: str | None = None
    raw: str | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """`id` is what a file of text is called in the index. With no `format`, the content tells JSON from a table."""

    path: Path
    format: str | None
    id: str

    def __str__(self) -> str:
        return "standard input" if str(self.path) == STDIN else printable(str(self.path))


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def is_undecoded(text: str) -> bool:
    return not text.isascii() and _ESCAPED_BYTE.search(text) is not None


def _format_of(path: Path) -> str | None:
    return FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def file_source(location: Location, format: str | None = None) -> Source:
    path = Path(location).expanduser()
    if str(path) != STDIN and not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save the sheet as CSV, and give that file.")
    return Source(path, format or _format_of(path), path.name.removesuffix(".gz"))


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.endswith(REJECTS_SUFFIX):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _walk(path)


def find_sources(location: Location, format: str | None = None) -> list[Source]:
    """The file itself, the corpus of a BEIR folder, or every file of a known format under any other folder."""
    if not (folder := file_source(location).path).is_dir():
        return [file_source(location, format)]
    paths = list(_walk(folder))
    if (folder / "qrels").is_dir() or any(folder.glob("queries.*json*")):
        paths = [path for path in paths if path.relative_to(folder).parts[0].startswith("corpus")] or paths
    sources = [Source(p, _format_of(p), p.relative_to(folder).as_posix().removesuffix(".gz")) for p in paths]
    wanted = [source for source in sources if source.format and format in (None, source.format)]
    if not wanted:
        raise InputError(f"The folder {folder} has no {format or ', '.join(dict.fromkeys(FORMATS.values()))} file.")
    if passed := [source for source in sources if not source.format]:
        log.warning("Passed over %s files of other formats, such as %s.", f"{len(passed):,}", passed[0])
    return wanted


@contextmanager
def _open_bytes(source: Source) -> Iterator[IO[bytes]]:
    try:
        with ExitStack() as stack:
            yield sys.stdin.buffer if str(source.path) == STDIN else stack.enter_context(source.path.open("rb"))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{source} is a damaged or incomplete gzip file: {error}.") from None
    except UnicodeError as error:
        raise InputError(f"{source} is not in the encoding that was named: {error}.") from None


@contextmanager
def open_lines(source: Source, encoding: str | None = None) -> Iterator[tuple[list[str], Iterator[str]]]:
    """The first few lines, and then all of them. A line longer than `MAX_ROW` comes in pieces.

    Bytes that do not decode are escaped, so that they cost one row and not the file: see `is_undecoded`.
    """
    with _open_bytes(source) as file:
        buffered: Any = io.BufferedReader(file)
        try:
            binary = gzip.GzipFile(fileobj=buffered) if buffered.peek(1)[:1] == b"\x1f" else buffered
            try:
                text = io.TextIOWrapper(binary, encoding or "utf-8", "surrogateescape")
            except LookupError:
                raise InputError(f"Unknown encoding {encoding!r}. Some are utf-16, cp1252 and shift_jis.") from None
            try:
                yield _with_head(source, iter(lambda: text.readline(MAX_ROW), ""))
            finally:
                text.detach()
        finally:
            buffered.detach()  # or it would close standard input


@contextmanager
def open_seekable(source: Source) -> Iterator[IO[bytes]]:
    """A pipe is copied to a temporary file."""
    with _open_bytes(source) as file, tempfile.TemporaryFile() as copy:
        if not file.seekable():
            shutil.copyfileobj(file, copy)
        yield file if file.seekable() else copy


@contextmanager
def rereadable(source: Source, lines: Iterator[str], encoding: str | None) -> Iterator[Callable[[], Iterator[str]]]:
    """Yields a function that gives the lines from the start, each time. A pipe's are kept in a temporary file."""
    with tempfile.TemporaryDirectory() as folder:
        copy = None if str(source.path) != STDIN and source.path.is_file() else Path(folder, "copy")
        if copy:
            with copy.open("w", encoding="utf-8", errors="surrogateescape") as file:
                file.writelines(lines)

        def again() -> Iterator[str]:
            with open_lines(replace(source, path=copy or source.path), None if copy else encoding) as (_, lines):
                yield from lines

        yield again


def _with_head(source: Source, lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    head, size = [], 0
    for line in lines:
        head.append(line.removeprefix("\ufeff"))
        if len(head) == _HEAD_LINES or (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    if head and "\0" in head[0][:16]:
        raise InputError(f"Cannot read {source} as text: {UNDECODED}, such as utf-16.")
    return head, chain(head, lines)


def estimate_rows(sources: list[Source]) -> int | None:
    """For a progress bar. None where counting would cost much of what reading does, or would use up a pipe."""
    total = 0
    for source in sources:
        if source.format == "text":
            total += 1
        elif source.format in ("jsonl", "csv", "tsv") and source.path.is_file() and source.path.suffix != ".gz":
            with source.path.open("rb") as file:
                total += sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))
        else:
            return None
    return total
