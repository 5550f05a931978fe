"""`hybrid-es demo`: two queries that each defeat one leg."""

from __future__ import annotations

import tempfile
from typing import Any

import click

from hybrid_es import HybridIndex
from hybrid_es.cli import options
from hybrid_es.cli.searching import show
from hybrid_es.core.settings import new_generation

ARTICLES = {
    "cold": ("Radiators stay cold", "The boiler fires but no heat reaches the rooms. Bleed the trapped air out."),
    "leak": ("Dripping tap", "A worn washer lets water seep from the spout. Close the valve and fit a new one."),
    "drain": ("Blocked sink", "Pour in hot water, then work a plunger over the plughole until it clears."),
    "fuse": ("Lights go out", "A tripped breaker cuts one circuit. Unplug the last appliance and reset it."),
    "wifi": ("Weak signal upstairs", "Move the router away from thick walls, or add an access point."),
    "mould": ("Black spots on the ceiling", "Steam condenses on cool plaster. Run the fan after each shower."),
    "door": ("Squeaking hinge", "Lift the pin, wipe off the rust and add a drop of oil."),
    "bill": ("Reading the meter", "Note the digits from left to right, and send them to your supplier each month."),
    "seal-a": ("Pump seal", "Part KX-4471."),
    "seal-b": ("Pump seal", "Part KX-4147."),
    "seal-c": ("Pump seal", "Part KX-4714."),
    "washer": (
        "Washing machine will not spin",
        "When the drum stays still and the clothes come out wet, the drive belt has slipped or snapped. "
        "Take off the back panel and fit a new belt, part KX-4417.",
    ),
}
LESSONS = (
    ("my apartment is not getting warm", "cold", "A paraphrase shares no word with its answer, so BM25 misses it."),
    ("KX-4417", "washer", "Part numbers all look alike to the dense leg, so it prefers the wrong ones."),
)


@click.command()
@options.place_options
def demo(place: dict[str, Any]) -> None:
    """Index a dozen articles and search them. Nothing is kept."""
    name = f"demo-{new_generation()}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        place["data_dir"] = folder
        index = HybridIndex.create(name, **place, follow=False)
        try:
            index.add({"id": id, "title": title, "text": text} for id, (title, text) in ARTICLES.items())
            for query, answer, lesson in LESSONS:
                click.echo(f"\n{lesson}\n")
                show(index, index.search(query, size=3), f'Query: "{query}". The answer is "{answer}".')
        finally:
            index.close()
            HybridIndex.drop(name, **place)
    click.echo('\nNext: hybrid-es index NAME FILE.jsonl, then hybrid-es search NAME "a query".')
