"""`hybrid-es search`."""

from __future__ import annotations

from typing import Any

import click

from hybrid_es import HybridIndex, SearchResult
from hybrid_es.cli import options
from hybrid_es.cli.output import print_json, print_table
from hybrid_es.core.documents import text_of


def show(index: HybridIndex, result: SearchResult, title: str | None = None, offset: int = 0) -> None:
    legs, rows = index.settings.legs, []
    for rank, hit in enumerate(result.hits, offset + 1):
        text = hit.passage.text if hit.passage else text_of(hit.document, index.settings.embedded_fields)
        text = (text[:99] + "…" if len(text) > 100 else text) + (f" [{hit.raised}]" if hit.raised else "")
        ranks = (hit.legs[leg].rank if leg in hit.legs else "-" for leg in legs)
        rows.append((rank, hit.id, f"{hit.score:.4f}", *ranks, text))
    if rows:
        print_table(("#", "id", "score", *legs, "text"), rows, title)
    else:
        click.echo("No hits.")
    for field, counts in result.facets.items():
        print_table((field, "candidates"), counts)
    for stage, reason in result.degraded.items():
        click.echo(f"Degraded, {stage}: {reason}", err=True)


@click.command()
@click.argument("name")
@click.argument("query")
@click.option("--size", type=int, default=10, show_default=True, help="Hits on the page.")
@click.option("--offset", type=int, default=0, help="Hits before the page.")
@options.filter_option
@click.option("--legs", callback=options.names, help="Some of bm25,dense,sparse.")
@click.option("--fusion", callback=options.fusion_value, help="best, rrf, weighted, or a recipe as JSON.")
@click.option("--rerank", type=int, default=0, help="Pass this many of the top hits to the cross-encoder.")
@click.option("--depth", type=int, help="Candidates from each leg.")
@click.option("--min-score", type=float, help="Leave out hits with a lower final score.")
@click.option("--fields", callback=options.names, help="The fields to return.")
@click.option("--facets", callback=options.names, help="Fields whose values to count.")
@click.option("--collapse", help="Keep the best hit for each value of this field.")
@click.option("--highlight", is_flag=True, help="Add highlights and each hit's best passage.")
@click.option("--passages", type=int, default=0, help="Add this many of the hits' best passages, with --json.")
@click.option("--routing", help="Search only the documents with this routing.")
@click.option("--params", help="Values for the index's bm25_query, as JSON.")
@click.option("--timeout", type=float, help="The deadline, in seconds.")
@click.option("--strict", is_flag=True, help="Fail rather than give a degraded result.")
@options.json_option
@options.runtime_option
@options.place_options
def search(
    name: str, query: str, filters: list[str], as_json: bool, runtime: str, place: dict[str, Any], **asked: Any
) -> None:
    """Search the index NAME for QUERY."""
    asked["params"] = asked["params"] and options.json_value(asked["params"], "--params")
    with HybridIndex.open(name, **place, runtime=runtime, follow=False) as index:
        result = index.search(query, filter=index.where(*filters), **asked)
        if as_json:
            print_json(result.to_dict())
        else:
            show(index, result, offset=asked["offset"])
