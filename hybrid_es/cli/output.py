"""Tables for people, JSON for programs, and progress on standard error."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
import orjson


def print_json(value: object) -> None:
    click.echo(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Cells stay text: markup is not read, and control characters never reach the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    def plain(value: object) -> str:
        return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(value))

    table = Table(box=box.SIMPLE_HEAD, title=title and plain(title), title_justify="left", show_edge=False)
    for heading in headings:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(table)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Yields a function that advances the bar. It draws only on a terminal."""
    from rich import progress as bars
    from rich.console import Console

    columns = (label, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)
