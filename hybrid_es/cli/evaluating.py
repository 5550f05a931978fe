"""`hybrid-es evaluate`, `tune` and `compare`. What they need is imported as they run, which keeps `--help` quick."""

from __future__ import annotations

import functools
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hybrid_es import HybridIndex, InputError
from hybrid_es.cli import options
from hybrid_es.cli.output import print_json, print_table, progress
from hybrid_es.core.documents import to_json

if TYPE_CHECKING:
    from hybrid_es.evaluation import Collection
    from hybrid_es.evaluation.display import Shown

Place = dict[str, Any]
_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
_measure_option = click.option(
    "--measure", "measures", multiple=True, help="Such as nDCG@10 or R@100. May be repeated."
)
_report_option = click.option("--report", type=_FILE, help="Write an HTML report here.")
_SHARED = [
    click.argument("name"),
    click.argument("data", nargs=-1, required=True),
    click.option("--queries", help="The file of queries, where the judgments hold only their ids."),
    click.option("--encoding", help="The files' encoding, if not UTF-8."),
    click.option("--segment", help="The column of the queries to split results by. [default: segment]"),
    options.filter_option,
    click.option("--exclude-self", is_flag=True, help="Leave out the document that has the query's own id."),
    click.option("--sample", type=click.IntRange(1), help="Use only this many of the queries, drawn at random."),
    options.json_option,
    options.runtime_option,
    options.place_options,
]


def _shared(command: options.Command) -> options.Command:
    decorated: options.Command = functools.reduce(lambda function, option: option(function), _SHARED[::-1], command)
    return decorated


def _load(
    split: str | None, data: list[str], filters: list[str], exclude_self: bool, sample: int | None, **reading: Any
) -> Collection:
    from hybrid_es.evaluation import load

    collection = load(*data, split=split, **reading).filtered(*filters)
    collection = collection.without_self_hits() if exclude_self else collection
    return collection.sample(sample) if sample else collection


def _show(result: Shown, as_json: bool, **more: Any) -> None:
    if as_json:
        print_json(result.to_dict() | more)
        return
    for table in result.tables():
        print_table(table.headings, table.rows, table.title)
        click.echo()
    click.echo("\n".join(result.notes()))


def _pairs(option: str, values: list[str], example: str) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    if wrong := [value for value, pair in zip(values, pairs, strict=True) if not all(pair)]:
        raise InputError(f"{option} looks like {example}, not {wrong[0]!r:.80}.")
    if len(named := {name.strip(): value for name, _, value in pairs}) < len(pairs):
        raise InputError(f"{option} gives one name twice.")
    return named


def _numbers(context: click.Context, parameter: click.Parameter, value: str | None) -> list[Any]:
    """A click callback for a comma-separated list of numbers."""
    kind: Any = click.INT if parameter.name == "depths" else click.FLOAT
    return [kind.convert(part, parameter, context) for part in options.names(context, parameter, value) or ()]


def _systems(fusions: list[str], reranks: list[int], named: list[str]) -> dict[str, Any]:
    systems: dict[str, Any] = {}
    for value in fusions:
        name = f"recipe-{len(systems) + 1}" if value.lstrip().startswith("{") else Path(value).stem
        systems[name] = {"fusion": options.fusion_value(None, None, value)}
    systems |= {f"rerank-{count}": {"rerank": count} for count in reranks}
    for name, value in _pairs("--system", named, """deep='{"depth": 500}'""").items():
        if not isinstance(asked := options.json_value(value, f"--system {name}"), dict):
            raise InputError(f"--system {name} must be a JSON object of search options.")
        fusion = asked.get("fusion")
        written = fusion if fusion is None or isinstance(fusion, str) else to_json(fusion).decode()
        systems[name] = asked | {"fusion": options.fusion_value(None, None, written)}
    return systems


def _floors(values: list[str]) -> dict[str, float]:
    try:
        return {name: float(least) for name, least in (value.rsplit("=", 1) for value in values)}
    except ValueError:
        raise InputError(f"--floor looks like nDCG@10=0.7 or bm25:R@100=0.8, not {' '.join(values)!r:.80}.") from None


@click.command()
@click.option("--split", help="The split of a BEIR folder. [default: test]")
@_measure_option
@click.option("--fusion", "fusions", multiple=True, help="Also score best, rrf, weighted, or a recipe as JSON.")
@click.option("--rerank", "reranks", type=int, multiple=True, help="Also score reranking this many hits.")
@click.option("--system", "systems", multiple=True, metavar="NAME=JSON", help="Also score these search options.")
@click.option("--run", "outside", multiple=True, metavar="[NAME=]FILE", help="Also score this TREC run file.")
@click.option(
    "--against", default="hybrid", show_default=True, help="The system to test the others against, and to gate."
)
@_report_option
@click.option(
    "--runs", type=click.Path(file_okay=False, writable=True), help="Write a TREC run file for each system here."
)
@click.option("--unjudged", type=_FILE, help="Write the unjudged hits of each top ten here, as CSV to label.")
@click.option("--floor", "floors", multiple=True, metavar="[SYSTEM:]MEASURE=VALUE", help="Fail below this.")
@click.option("--baseline", type=click.Path(), help="Fail on a drop from this saved evaluation.")
@click.option("--max-drop", type=float, default=0.005, show_default=True, help="The drop that --baseline allows.")
@click.option("--save-baseline", type=_FILE, help="Save this evaluation as a baseline, if the gate passes.")
@_shared
def evaluate(name: str, as_json: bool, runtime: str, place: Place, against: str, **given: Any) -> None:
    """Score each leg and the hybrid of the index NAME on judged queries.

    DATA is a BEIR folder, one or more files of judgments (TREC, CSV or JSONL), or irds:NAME.
    """
    from hybrid_es import evaluation
    from hybrid_es.evaluation import gate, measures, results

    take = given.pop
    systems = _systems(take("fusions"), take("reranks"), take("systems"))
    files = [f"{Path(run).stem}={run}" if Path(run).exists() or "=" not in run else run for run in take("outside")]
    outside, asked = _pairs("--run", files, "old=old.trec"), take("measures")
    report, runs, unjudged, save = take("report"), take("runs"), take("unjudged"), take("save_baseline")
    limits = _floors(take("floors")), take("baseline"), take("max_drop")
    collection = _load(**given)
    floors = gate.floors(collection, against, *limits)
    chosen = [*map(str, measures.choose_measures(asked, collection)), *(floor.measure for floor in floors)]
    if unjudged:
        results.check_unused(unjudged)
    with HybridIndex.open(name, **place, runtime=runtime, follow=False) as index:
        with progress("Searching", len(collection) * (len(index.settings.legs) + 1 + len(systems))) as advance:
            result = evaluation.evaluate(
                index, collection, systems=systems, runs=outside, measures=chosen, against=against, progress=advance
            )
        _show(result, as_json)
        if unjudged:
            click.echo(f"Wrote {result.write_unjudged(unjudged, index):,} unjudged hits to {unjudged}.", err=True)
    if runs:
        result.write_runs(runs)
    if report:
        result.write_report(report)
    gate.enforce(floors, result.means)
    if floors:
        click.echo("The gate passed.", err=True)
    if save:
        result.save_baseline(save)


def _tuning_data(split: str | None, held_out: str | None, given: Place) -> tuple[Collection, Collection | None]:
    """A test split is tuned on only where there is no other, and held out only when it is asked for."""
    from hybrid_es.evaluation.loading import splits

    have = splits(given["data"][0])
    split = split or next((name for name in ("train", "dev", *have) if name in have and name != held_out), None)
    if split == "test":
        click.echo("Tuning on the test split: a later score on that split will be too high.", err=True)
    if held_out is None and split == "train" and "dev" in have:
        held_out = "dev"
    if held_out is None:
        return _load(split, **given), None
    if held_out in have or (have and not Path(held_out).exists()):
        return _load(split, **given), _load(held_out, **given)
    other: Place = {**given, "data": [held_out]}
    return _load(split, **given), _load(None, **other)


def _server(place: Place) -> Place:
    """Where to make scratch copies. Ending the command with SIGTERM must remove them too."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    return {option: value for option, value in place.items() if option != "data_dir"}


@click.command()
@click.option("--split", help="The split of a BEIR folder. [default: train, or else dev, or else its only one]")
@click.option("--held-out", help="A split or file on which to measure the gain. [default: dev, or cross-validation]")
@click.option("--measure", default="nDCG@10", show_default=True, help="What to raise.")
@click.option("--depths", callback=_numbers, help="Depths to try. [default: the current one, and twice that]")
@click.option("--feedback/--no-feedback", default=True, help="Try the recipes that need a second pass.")
@click.option("--save", is_flag=True, help="Store the recipe in the index, if it is better.")
@click.option("--bm25", is_flag=True, help="Tune k1, b and field boosts instead, on scratch copies.")
@click.option("--k1", callback=_numbers, help="Values for --bm25 to try. [default: 0.9,1.2,1.8]")
@click.option("--b", callback=_numbers, help="Values for --bm25 to try. [default: 0.4,0.75]")
@click.option("--text-fields", multiple=True, help="Boosts for --bm25 to try, as 'title^2,text'. May be repeated.")
@_shared
def tune(name: str, as_json: bool, runtime: str, place: Place, save: bool, measure: str, **given: Any) -> None:
    """Find the fusion that serves judged queries best, and test it on unseen ones.

    DATA is as for evaluate.
    """
    from hybrid_es import evaluation

    take = given.pop
    grid = {"k1": take("k1"), "b": take("b"), "text_fields": [options.names(0, 0, f) for f in take("text_fields")]}
    lexical, search = take("bm25") or any(grid.values()), {"depths": take("depths"), "feedback": take("feedback")}
    if lexical and save:
        raise InputError("--save stores a recipe. BM25's settings change by a reindex, whose command --bm25 prints.")
    collection, held_out = _tuning_data(take("split"), take("held_out"), given)
    with HybridIndex.open(name, **place, runtime=runtime, follow=False) as index:
        with progress("Searching") as advance:
            common: Place = {"held_out": held_out, "measure": measure, "progress": advance}
            if lexical:
                result: Any = evaluation.tune_bm25(index, collection, **common, **grid, **_server(place))
            else:
                result = evaluation.tune(index, collection, **common, **search)
        if saved := save and result.improved:
            index.save_recipe(result.recipe)
        attached = index.settings.attached
    _show(result, as_json, saved=saved)
    if result.improved and not as_json:
        if not lexical:
            click.echo(f"Saved in {name}, for every searcher." if saved else "To store it, add --save.")
        elif attached and result.options.keys() & {"k1", "b"}:
            click.echo(f"k1 and b belong to your own index: set them in the similarity of {name}.")
        else:
            click.echo(f"To apply it, run: hybrid-es reindex {name} {result.flags}")


@click.command()
@click.option("--dense", multiple=True, help="A sentence-transformers model or folder. May be repeated.")
@click.option("--sparse", multiple=True, help="A SPLADE model or folder. May be repeated.")
@click.option("--split", help="The split of a BEIR folder. [default: test]")
@_measure_option
@click.option(
    "--documents", type=click.IntRange(1), help="Index only the judged documents, and others up to this many."
)
@click.option("--on-server", is_flag=True, help="Make the scratch copies on the server, and not in a temporary folder.")
@_report_option
@_shared
def compare(name: str, as_json: bool, runtime: str, place: Place, on_server: bool, **given: Any) -> None:
    """Try models on a copy of the index NAME: relevance, speed and size.

    DATA is as for evaluate. The others are tested against the first model: the index's own, unless it is listed.
    """
    from hybrid_es import evaluation

    report, asked = given.pop("report"), {key: given.pop(key) for key in ("dense", "sparse", "measures", "documents")}
    if not (asked["dense"] or asked["sparse"]):
        raise InputError("Name the models to compare, each with --dense or --sparse.")
    collection, server = _load(**given), _server(place if on_server else {})
    if on_server and not server:
        raise InputError("--on-server needs the server's --url or --cloud-id.")
    with HybridIndex.open(name, **place, wait=False, follow=False) as index, progress("Indexing") as advance:
        result = evaluation.compare(index, collection, **asked, **server, runtime=runtime, progress=advance)
    _show(result, as_json)
    if report:
        result.evaluation.write_report(report)
