"""An evaluation as one HTML page, with no script and no outside asset."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files
from itertools import islice
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from hybrid_es.evaluation import charts
from hybrid_es.evaluation.display import html_table, tag, to_html

if TYPE_CHECKING:
    from hybrid_es.evaluation.results import Evaluation

SHOWN = 10
"""Hits of each ranking that stand side by side."""


def _figure(caption: str, chart: Element) -> Element:
    return tag("figure", tag("figcaption", caption), chart)


def _systems(evaluation: Evaluation) -> Iterator[Element]:
    measure = evaluation.measures[0]
    bars = {name: (means[measure], *evaluation.intervals[name][measure]) for name, means in evaluation.means.items()}
    caption = f"Mean {measure}, with 95% intervals"
    yield _figure(caption, charts.system_bars(caption, bars, evaluation.against))
    yield from (tag("div", html_table(table), class_="scrolls") for table in evaluation.tables())
    yield tag("ul", *(tag("li", note) for note in evaluation.notes()), class_="notes")


def _curves(evaluation: Evaluation) -> Iterator[Element]:
    if not (curves := evaluation.curves):
        return
    measure, against = evaluation.measures[0], evaluation.against
    lines = [(f"{measure} of RRF", "k", {str(k): mean for k, mean in curves.k.items()})]
    for leg, means in curves.weights.items():
        lines.append((f"{measure} of a min-max sum", f"weight of {leg}", {f"{w:g}": mean for w, mean in means.items()}))
    reference = against, evaluation.means[against][measure]
    yield tag("h2", "Fusion")
    yield tag("p", "A peak here was found on these same queries. To learn whether it holds on others, run tune.")
    yield tag("div", *(_figure(line[0], charts.curve(*line, reference)) for line in lines), class_="pair")


def _hits(evaluation: Evaluation, system: str, query: str) -> Element:
    grades, items = evaluation.collection.judgments[query], []
    for id in islice(evaluation.runs[system].get(query, ()), SHOWN):
        kind = "unjudged" if id not in grades else "relevant" if grades[id] > 0 else "irrelevant"
        grade = tag("span", str(grades.get(id, "?")), class_="grade", title=kind)
        items.append(
            tag("li", grade, tag("code", id), " ", evaluation.excerpts.get(id, "(not in the index)"), class_=kind)
        )
    score = evaluation.scores[system][evaluation.measures[0]][list(evaluation.collection.queries).index(query)]
    return tag("div", tag("h4", f"{system}: {score:.3f}"), tag("ol", *items) if items else tag("p", "No hits."))


def _contest(evaluation: Evaluation, system: str) -> Iterator[Element]:
    """Told from the side of the one with the higher mean."""
    measure, queries = evaluation.measures[0], evaluation.collection.queries
    difference = evaluation.differences[system][measure]
    way = 1 if difference.mean >= 0 else -1
    pair = (system, evaluation.against)[::way]
    gaps = {id: way * gap for id, gap in list(evaluation.gaps(system).items())[::way]}
    wins, losses = (difference.wins, difference.losses)[::way]
    caption = (
        f"{measure} of each query: {pair[0]} wins {wins:,}, loses {losses:,} and ties {len(gaps) - wins - losses:,}"
    )
    yield tag("h2", f"{pair[0]} against {pair[1]}")
    yield _figure(caption, charts.query_bars(caption, [(queries[id].text, gap) for id, gap in gaps.items()]))
    for kind, heading, ids in zip(("win", "loss"), ("wins", "losses"), evaluation.extremes(system)[::way], strict=True):
        if ids:
            yield tag("h3", f"Largest {heading}")
        for id in ids:
            summary = tag("summary", tag("b", f"{gaps[id]:+.3f}", class_=kind), f"{queries[id].text:.300} ")
            if id != queries[id].text:
                summary.append(tag("code", id))
            sides = tag("div", *(_hits(evaluation, name, id) for name in pair), class_="pair")
            yield tag("details", summary, sides, open="" if id == ids[0] else None)


def report(evaluation: Evaluation) -> str:
    title = f"Relevance of {evaluation.index}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", files(__package__).joinpath("report.css").read_text("utf-8")),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("p", f"{len(evaluation.collection):,} judged queries of {evaluation.collection.name}"),
        *_systems(evaluation),
        *_curves(evaluation),
        *(part for system in evaluation.differences for part in _contest(evaluation, system)),
    )
    return f"<!doctype html>\n{to_html(tag('html', head, body, lang='en'))}\n"
