"""The commands that look after an index."""

from __future__ import annotations

import sys
import time
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import click
import orjson

from hybrid_es import HybridIndex, InputError
from hybrid_es.cli import options
from hybrid_es.cli.output import print_json, print_table, progress
from hybrid_es.core.files import replacing

Place = dict[str, Any]
_throttle_option = click.option("--throttle", type=float, help="Encode at most this many documents a second.")


def _catch_up(index: HybridIndex, as_json: bool) -> None:
    with progress("Following", index.status().lag) as advance:
        report = index.sync(progress=advance)
    if as_json:
        print_json(asdict(report))
    else:
        click.echo(f"{index.name}: {report.updated:,} updated, {report.encoded:,} encoded, {report.removed:,} removed.")


@click.command()
@click.argument("name")
@options.settings_options
@click.option("--companion", is_flag=True, help="Share settings and encodings through the index hybrid_es.NAME.")
@_throttle_option
@options.json_option
@options.runtime_option
@options.place_options
def attach(name: str, settings: Place, companion: bool, as_json: bool, place: Place, **handle: Any) -> None:
    """Add hybrid search to an existing index, without writing to it.

    Run it again to resume.
    """
    settings |= {"companion": True} if companion else {}
    with HybridIndex.attach(name, **place, **settings, **handle, wait=False, follow=False) as index:
        _catch_up(index, as_json)


@click.command()
@click.argument("name")
@click.option("--watch", is_flag=True, help="Keep following until interrupted.")
@_throttle_option
@options.json_option
@options.runtime_option
@options.place_options
def sync(name: str, watch: bool, as_json: bool, place: Place, **handle: Any) -> None:
    """Bring the local vectors level with the index."""
    with HybridIndex.open(name, **place, **handle, wait=False, follow=watch) as index:
        _catch_up(index, as_json)
        while watch:
            time.sleep(3600)


@click.command()
@click.argument("name")
@click.option("--verify", is_flag=True, help="Compare every document with FAISS, and fail if any differs.")
@options.json_option
@options.place_options
def status(name: str, verify: bool, as_json: bool, place: Place) -> None:
    """Show counts, lag and settings."""
    with HybridIndex.open(name, **place, wait=False, follow=False) as index:
        found, settings = index.status(verify=verify), index.settings
    if as_json:
        print_json(found.to_dict())
    else:
        rows = {
            "engine": found.engine + (" (attached)" if settings.attached else ""),
            "documents": f"{found.documents:,}",
            "held locally": f"{found.followed:,} documents, {found.vectors:,} dense vectors",
            "lag": f"{found.lag:,} documents",
            "text fields": f"{', '.join(settings.text_fields)} ({settings.language})",
            "dense": settings.dense.name if settings.dense else "none",
            "sparse": settings.sparse.name if settings.sparse else "none",
            "recipe": orjson.dumps(settings.recipe).decode() if settings.recipe else "RRF, then identifiers first",
        }
        print_table(("index", name), [*rows.items(), *([("verified", "no differences")] * (found.differences == []))])
    if found.differences:
        first = "; ".join(found.differences[:3])
        raise click.ClickException(f"{len(found.differences):,} documents differ: {first}. Run: hybrid-es sync {name}")


@click.command()
@click.argument("name")
@click.argument("ids", nargs=-1, required=True)
@options.json_option
@options.place_options
def delete(name: str, ids: list[str], as_json: bool, place: Place) -> None:
    """Delete documents by id."""
    with HybridIndex.open(name, **place, wait=False, follow=False) as index:
        deleted = index.delete(ids)
    if as_json:
        print_json({"deleted": deleted})
    else:
        click.echo(f"Deleted {deleted:,} of {len(set(ids)):,}.")


def _output(name: str) -> AbstractContextManager[IO[bytes]]:
    """A failure leaves an earlier file as it was. A pipe, a device or a link is written through."""
    path = Path(name)
    if name == "-" or path.is_symlink() or (path.exists() and not path.is_file()):
        return click.open_file(name, "wb")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write {path.name} in.")
    return replacing(path)


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True), default="-")
@options.filter_option
@options.place_options
def export(name: str, file: str, filters: list[str], place: Place) -> None:
    """Write the documents as JSONL, to FILE or standard output."""
    with HybridIndex.open(name, **place, wait=False, follow=False) as index, _output(file) as out:
        for id, document in index.export(index.where(*filters)):
            own = not index.settings.attached and str(document.get("id")) == id
            out.write(orjson.dumps(document if own else {"_id": id, **document}, option=orjson.OPT_APPEND_NEWLINE))


@click.command()
@click.argument("name")
@options.settings_options
@click.option("--to-server", "move", is_flag=True, help="Move the embedded index NAME to the server at --url.")
@options.runtime_option
@options.place_options
def reindex(name: str, settings: Place, move: bool, runtime: str, place: Place) -> None:
    """Change the model, language or fields, with no downtime."""
    if move:
        if not place.keys() & {"url", "cloud_id"}:
            raise InputError("--to-server needs the server's --url or --cloud-id.")
        settings |= {option: place.pop(option) for option in list(place) if option != "data_dir"}
    with HybridIndex.open(name, **place, runtime=runtime, follow=False) as index:
        with progress("Reindexing", len(index)) as advance:
            index.reindex(progress=advance, **settings)
        click.echo(f"Reindexed {len(index):,} documents of {name}.")


@click.command()
@click.argument("name")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. It only asks on a terminal.")
@options.place_options
def drop(name: str, yes: bool, place: Place) -> None:
    """Delete an index. Of an attached one, delete only our encodings."""
    if not yes and sys.stdin.isatty():
        click.confirm(f"Drop {name}?", abort=True, err=True)
    HybridIndex.drop(name, **place)
    click.echo(f"Dropped {name}.")
