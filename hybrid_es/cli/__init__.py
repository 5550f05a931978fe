"""The `hybrid-es` command."""

from __future__ import annotations

import logging
from importlib import import_module
from typing import Any

import click

from hybrid_es.core.errors import HybridError

# Each command is imported when it is asked for, so that a search does not wait for what evaluation needs.
_MODULES = {
    "demo": "demo",
    "index": "loading",
    "search": "searching",
    "attach": "managing",
    "sync": "managing",
    "status": "managing",
    "delete": "managing",
    "export": "managing",
    "reindex": "managing",
    "drop": "managing",
    "evaluate": "evaluating",
    "tune": "evaluating",
    "compare": "evaluating",
    "serve": "serving",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"hybrid_es.cli.{_MODULES[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (HybridError, OSError) as error:
            raise click.ClickException(str(error)) from error


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="hybrid-es")
@click.option("-v", "--verbose", is_flag=True, help="Log each step.")
@click.pass_context
def main(context: click.Context, verbose: bool) -> None:
    """Hybrid search on Elasticsearch, OpenSearch or a local folder."""
    ours, handler = logging.getLogger("hybrid_es"), _ToStderr()
    ours.setLevel(logging.DEBUG if verbose else logging.WARNING)
    ours.addHandler(handler)
    logging.getLogger("hybrid_es.encoders.cache").setLevel(logging.INFO)
    logging.getLogger("elastic_transport").setLevel(logging.CRITICAL)  # our own error says it once
    context.call_on_close(lambda: ours.removeHandler(handler))
