"""`hybrid-es serve`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from hybrid_es.cli import options
from hybrid_es.core.errors import HybridError
from hybrid_es.service.keys import Keys
from hybrid_es.service.limits import Limits


@click.command(context_settings={"show_default": True})
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--host", default="127.0.0.1", help="The address to listen on. Any but loopback needs keys.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="The port; 0 takes a free one.")
@click.option("--workers", type=click.IntRange(1), default=1, help="Processes, which share the data folder.")
@click.option(
    "--keys", "keys_file", metavar="FILE", envvar="HYBRID_ES_KEYS", show_envvar=True, help="A JSON file of API keys."
)
@click.option(
    "--max-concurrency",
    type=click.IntRange(1),
    default=Limits.concurrency,
    help="Requests running or waiting in one worker. More get 429.",
)
@click.option(
    "--threads",
    type=click.IntRange(1),
    default=Limits.threads,
    help="Requests of one route that a worker runs at once.",
)
@click.option(
    "--max-upload-mb", type=click.IntRange(1), default=Limits.upload_bytes // 10**6, help="The largest body of a write."
)
@click.option("--access-log", is_flag=True, help="Log each request's method, path and status.")
@options.runtime_option
@options.place_options
def serve(
    names: tuple[str, ...],
    keys_file: str | None,
    max_concurrency: int,
    threads: int,
    max_upload_mb: int,
    runtime: str,
    place: dict[str, Any],
    **listening: Any,
) -> None:
    """Serve indices over HTTP, with a search page.

    Keys come from --keys, HYBRID_ES_READ_KEY and HYBRID_ES_WRITE_KEY. Without any, the service is read-only and
    answers only on loopback.
    """
    try:
        from hybrid_es.service import running
    except ModuleNotFoundError as error:
        raise HybridError(f"The service needs {error.name}. Run: pip install 'hybrid-es[serve]'") from None

    keys = Keys.load(Path(keys_file) if keys_file else None, os.environ)
    limits = Limits(concurrency=max_concurrency, threads=threads, upload_bytes=max_upload_mb * 10**6)
    plan = running.Plan(list(dict.fromkeys(names)), {**place, "runtime": runtime}, keys, limits)
    what = ", ".join(plan.names) + ("" if keys else " (no keys, so read-only)")
    running.run(plan, **listening, announce=lambda url: click.echo(f"Serving {what} at {url}", err=True))
