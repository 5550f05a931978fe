"""Prints a Markdown table of nDCG@10 on the test split of every BEIR collection in a folder.

    python scripts/relevance.py DATA_FOLDER [--url URL] [--data-dir DIR] [--best] [--rerank N]

Each index is named after its collection's folder. One that exists is used as it is, and one that does not is built and
kept. A folder whose name ends in -de or -zh gets that language and a multilingual model.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from hybrid_es import HybridError, HybridIndex, IndexNotFoundError, InputError, Recipe
from hybrid_es.cli import options
from hybrid_es.cli.output import progress
from hybrid_es.evaluation import Evaluation, evaluate, load
from hybrid_es.evaluation.loading import splits
from hybrid_es.readers import read_documents

MEASURE = "nDCG@10"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGES = {"de": "german", "zh": "chinese"}


def index_of(folder: Path, place: dict[str, Any]) -> HybridIndex:
    """Finishes an index whose build was interrupted, and refuses one that would not show the default recipe."""
    name, language = folder.name.lower(), LANGUAGES.get(folder.name.rpartition("-")[2])
    try:
        index = HybridIndex.open(name, **place, follow=False)
    except IndexNotFoundError:
        settings = {"language": language, "dense": MULTILINGUAL} if language else {}
        index = HybridIndex.create(name, **place, **settings, follow=False)
    if index.recipe != Recipe():
        raise InputError(f'"{name}" has a saved recipe, so its hybrid is not the default. Use another index.')
    if len(index) < (count := len({document["id"] for document in read_documents(folder)})):
        with progress(f"Indexing {name}", count) as advance:
            index.add(read_documents(folder), progress=advance)
    return index


def cells(result: Evaluation) -> list[str]:
    marks = {"better": " ▲", "worse": " ▼"}
    verdicts = {system: marks.get(gaps[MEASURE].verdict, "") for system, gaps in result.differences.items()}
    return [f"{means[MEASURE]:.3f}{verdicts.get(system, '')}" for system, means in result.means.items()]


@click.command(help=__doc__)
@click.argument("data_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--best", is_flag=True, help='Add a column for fusion="best".')
@click.option("--rerank", type=int, default=0, help="Add a column for reranking this many hits, in English only.")
@click.option("--only", callback=options.names, help="The collections to score, if not all.")
@options.place_options
def main(data_folder: Path, best: bool, rerank: int, only: list[str] | None, place: dict[str, Any]) -> None:
    folders = [path for path in sorted(data_folder.iterdir()) if "test" in splits(path)]
    if not (folders := [folder for folder in folders if not only or folder.name in only]):
        raise InputError(f"{data_folder} holds no {'such ' * bool(only)}BEIR collection with a test split.")
    systems: dict[str, Any] = {"best": {"fusion": "best"}} if best else {}
    reranked = {f"rerank {rerank}": {"rerank": rerank}} if rerank else {}
    columns = ["BM25", "dense", "hybrid", *systems, *reranked]
    print("|", " | ".join(["collection", "documents", "queries", *columns]), "|")
    print("|---|" + "--:|" * 2 + "---|" * len(columns))
    for folder in folders:
        with index_of(folder, place) as index:
            asked = systems | (reranked if index.settings.language == "english" else {})  # as the cross-encoder is
            result = evaluate(index, load(folder), systems=asked, measures=[MEASURE], timed=0)
            figures = [*cells(result), "-"][: len(columns)]
            row = [folder.name, f"{len(index):,}", f"{len(result.collection):,}", *figures]
        print("|", " | ".join(row), "|", flush=True)
    print(f"\n{MEASURE}. ▲ and ▼ differ from the hybrid at p < 0.05 (paired t-test, Holm's correction).")


if __name__ == "__main__":
    try:
        main()
    except HybridError as error:
        sys.exit(f"Error: {error}")
