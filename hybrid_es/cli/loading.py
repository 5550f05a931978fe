"""`hybrid-es index`."""

from __future__ import annotations

from typing import Any

import click

from hybrid_es import HybridIndex, IndexNotFoundError
from hybrid_es.cli import options


@click.command()
@click.argument("name")
@click.argument("paths", nargs=-1, required=True)
@options.settings_options
@options.place_options
def index(name: str, paths: list[str], settings: dict[str, Any], place: dict[str, Any]) -> None:
    """Load documents into the index NAME, and create it if it is absent."""
    from hybrid_es.readers.fields import Fields
    from hybrid_es.readers.tables import read_table

    try:
        handle = HybridIndex.open(name, **place, follow=False)
    except IndexNotFoundError:
        handle = HybridIndex.create(name, **place, **settings, follow=False)
    with handle:
        fields = Fields(handle.settings.id_field, list(handle.settings.boosts))
        report = handle.add(fields.shape(row.values) for path in paths for row in read_table(path))
    click.echo(f"{name}: {report.added:,} stored.")
