"""`hybrid-es index`."""

from __future__ import annotations

import re
import sys
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import click

from hybrid_es import AddError, AddReport, HybridError, HybridIndex, InputError
from hybrid_es.cli import destination, options
from hybrid_es.cli.output import print_json, progress
from hybrid_es.core.documents import Document
from hybrid_es.core.settings import Settings
from hybrid_es.readers import Reader, Row, Source, columns, spellings
from hybrid_es.readers.rejects import Rejects
from hybrid_es.readers.sources import FORMATS, REJECTS_SUFFIX, estimate_rows, find_sources

SOME_REJECTED = 3
"""The exit code when some rows were stored and some were not. Click uses 1 for a failure and 2 for bad usage."""


class _Load:
    """Hands on the good rows, and remembers where each was, in eight bytes, in case the engine refuses it."""

    def __init__(self, reader: Reader, rejects: Rejects) -> None:
        self._reader, self._rejects = reader, rejects
        self._lines = array("Q")
        self._starts: list[int] = []
        self._sources: list[Source] = []

    def documents(self, sources: list[Source]) -> Iterator[Document]:
        for source, row in self._reader.rows(sources):
            if row.error:
                self._rejects.add(source, row, self._reader.fields.id_of(self._reader.fields.shape(row.values)))
                continue
            if not self._sources or self._sources[-1] is not source:
                self._starts.append(len(self._lines))
                self._sources.append(source)
            self._lines.append(row.line)
            yield row.values

    def store(self, handle: HybridIndex, documents: Iterable[Document], total: int | None) -> AddReport:
        try:
            with progress("Indexing", total) as advance:
                report = handle.add(documents, progress=advance)
        except AddError as error:
            report = error.report
            for failure in error.failures:
                source = self._sources[bisect_right(self._starts, failure.position) - 1]
                self._rejects.add(source, Row(self._lines[failure.position], {}, failure.reason), failure.id)
        return replace(report, failed=self._rejects.count)


def _pairs(context: object, parameter: object, values: tuple[str, ...]) -> dict[str, str]:
    parts = [pair.rpartition("=") for value in values for pair in value.split(",")]
    if not all(left.strip() and right.strip() for left, _, right in parts):
        raise click.BadParameter(f"{','.join(values)!r} is not a list of pairs joined by '='.")
    return {left.strip(): right.strip() for left, _, right in parts}


def _rejects_path(name: str, chosen: Path | None, sources: list[Source]) -> Path:
    if chosen is None:  # an earlier run's file is never overwritten
        stems = chain([name], (f"{name}-{n}" for n in count(2)))
        return next(path for stem in stems if not (path := Path(stem + REJECTS_SUFFIX)).exists())
    if chosen.exists() and any(source.path.exists() and chosen.samefile(source.path) for source in sources):
        raise InputError(f"--rejects {chosen} is one of the files to load, and would be overwritten.")
    if not chosen.parent.is_dir():
        raise InputError(f"There is no folder {chosen.parent} for --rejects.")
    return chosen


@contextmanager
def _rejecting(path: Path, always: bool) -> Iterator[Rejects]:
    """However the load ends, the rows rejected until then are saved and the first few are shown."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        rejects = Rejects(spool)
        try:
            yield rejects
        finally:
            for line in rejects.first:
                click.echo(re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", line), err=True)
            if rejects.count or always:
                try:
                    rejects.save(path)
                    where = f"See {path} for each one's line and cause"
                except OSError as error:
                    where = f"Cannot write {path}: {error.strerror}. Name another file with --rejects"
                if rejects.count:
                    click.echo(
                        f"Rejected {rejects.count:,} {'row' if rejects.count == 1 else 'rows'}. {where}.", err=True
                    )


def _drop_if_empty(handle: HybridIndex, place: dict[str, Any]) -> None:
    with suppress(HybridError):  # the error that ended the load is the one to report
        if not len(handle):
            handle.close()
            HybridIndex.drop(handle.name, **place)


@click.command()
@click.argument("name")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--id-field", help="The field that holds each document's id. [default: _id or id]")
@options.settings_options
@click.option("--format", type=click.Choice(list(dict.fromkeys(FORMATS.values()))), help="If not the file's suffix.")
@click.option("--encoding", help="Of the files, such as utf-16 or cp1252. [default: utf-8]")
@click.option("--columns", callback=options.names, help="The columns of a CSV or TSV with no header: 'id,text'.")
@click.option("--rename", multiple=True, callback=_pairs, help="Store fields under other names: 'body=text'.")
@click.option("--types", multiple=True, callback=_pairs, help=f"'zip=text,due=date'. Of {', '.join(columns.TYPES)}.")
@click.option("--dates", type=click.Choice(spellings.DATE_ORDERS), help="What 01/02/2024 means.")
@click.option("--decimal", type=click.Choice(spellings.DECIMALS), help="Which mark starts a number's decimals.")
@click.option(
    "--rejects",
    "rejects_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help=f"Where bad rows go, as JSONL or CSV. [default: NAME{REJECTS_SUFFIX}]",
)
@options.json_option
@options.runtime_option
@options.place_options
def index(
    name: str,
    paths: list[str],
    id_field: str | None,
    settings: dict[str, Any],
    rejects_file: Path | None,
    as_json: bool,
    runtime: str,
    place: dict[str, Any],
    **reading: Any,
) -> None:
    """Load documents into the index NAME, and create it if it is absent.

    A PATH is a JSONL, JSON, CSV, TSV, Parquet, text or Markdown file, an Elasticsearch dump, a folder of such files,
    or - for standard input. It may be gzipped. Run an interrupted load again to finish it.

    The exit code is 3 if some rows were rejected and the rest were stored.
    """
    sources = [source for path in paths for source in find_sources(path, reading["format"])]
    settings |= {"id_field": id_field} if id_field not in (None, "_id") else {}
    opening: dict[str, Any] = {**place, "runtime": runtime, "follow": False}
    handle = destination.open_existing(name, opening, settings)
    created = handle is None
    try:
        known = handle.settings if handle else destination.planned(Settings(), settings)
        reader = Reader(
            id_field=known.id_field if known.id_field != "id" else settings.get("id_field"),
            text_fields=known.read_fields,
            **reading,
        )
        path = _rejects_path(name, rejects_file, sources)
        with _rejecting(path, always=rejects_file is not None) as rejects:
            load = _Load(reader, rejects)
            documents = load.documents(sources)
            if handle is None:
                handle, documents = destination.create_for(name, opening, settings, documents)
            report = load.store(handle, documents, estimate_rows(sources) if sys.stderr.isatty() else None)
        total = len(handle)
    finally:
        if handle is not None:
            if created:
                _drop_if_empty(handle, place)
            handle.close()
    if created and report.added > total:
        click.echo(f"{report.added - total:,} rows repeated an id. The last row with each id was kept.", err=True)
    if as_json:
        saved = str(path) if report.failed else None
        print_json({**asdict(report), "documents": total, "created": created and total > 0, "rejects": saved})
    else:
        counts = f"{report.added:,} stored ({report.unchanged:,} unchanged, {report.encoded:,} encoded)"
        click.echo(f"{name}: {counts}, {report.failed:,} rejected. It holds {total:,} documents.")
    if report.failed:
        sys.exit(SOME_REJECTED if report.added else 1)
