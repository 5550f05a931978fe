"""Time and memory of each job at 1%, 10% and 100% of a corpus, on the embedded engine.

    python -m scripts.bench.growth CORPUS.jsonl QUERIES.jsonl DATA_DIR [--plot FILE.png]

Each job runs in a process of its own, which reports its peak memory. The indices are left in DATA_DIR.
The plot needs matplotlib.
"""

import argparse
import itertools
import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from hybrid_es import HybridIndex
from hybrid_es.evaluation import Collection, evaluate, tune
from scripts.bench.common import lines, median_ms, peak_mb, seconds, table

JOBS = ("add", "open", "search", "filter", "sync 10 writes", "rebuild FAISS", "evaluate", "tune")


def documents(corpus, step):
    """`bucket` is spread evenly over 10,000 values, for filters of any width."""
    with Path(corpus).open() as file:
        for n, row in enumerate(map(json.loads, itertools.islice(file, 0, None, step))):
            yield {"id": row["_id"], "title": row.get("title", ""), "text": row["text"], "bucket": n * 7919 % 10_000}


def known_items(corpus):
    """For timing only: the end of a document is a query that asks for it."""
    some = list(itertools.islice(documents(corpus, 100), 200))
    queries = {d["id"]: " ".join(d["text"].split()[-8:]) for d in some if d["text"].strip()}
    return Collection(queries, {id: {id: 1} for id in queries})


def job(kind, step, given):
    name, folder, queries = f"growth-{step}", Path(given.data_dir), [row["text"] for row in lines(given.queries)[:200]]
    if kind == "add":
        with HybridIndex.create(name, data_dir=folder) as index:
            return seconds(index.add, documents(given.corpus, step)), peak_mb(), len(index)
    if kind == "rebuild FAISS":
        shutil.rmtree(folder / "vectors" / "embedded" / name)
    opened = []
    opening = seconds(lambda: opened.append(HybridIndex.open(name, data_dir=folder, follow=False)))
    with opened[0] as index:
        if kind == "sync 10 writes":
            with HybridIndex.open(name, data_dir=folder, follow=False) as writer:
                writer.add({**d, "bucket": 0} for d in itertools.islice(documents(given.corpus, step), 10))
        tenth = {"range": {"bucket": {"lt": 1000}}}
        work = {
            "search": lambda: median_ms(index.search, queries) / 1000,
            "filter": lambda: median_ms(lambda query: index.search(query, filter=tenth), queries) / 1000,
            "sync 10 writes": lambda: seconds(index.sync),
            "evaluate": lambda: seconds(evaluate, index, known_items(given.corpus)),
            "tune": lambda: seconds(tune, index, known_items(given.corpus), feedback=False),
        }
        return work[kind]() if kind in work else opening, peak_mb(), len(index)


def plot(results, file):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for column, (axis, label) in enumerate(zip(axes, ("seconds", "peak memory, MB"), strict=True)):
        for kind, points in results.items():
            axis.plot([point[2] for point in points], [point[column] for point in points], marker="o", label=kind)
        axis.set(xscale="log", yscale="linear" if column else "log", xlabel="documents", ylabel=label)
    axes[1].legend(frameon=False)
    figure.savefig(file, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("corpus", "queries", "data_dir", "--plot"):
        parser.add_argument(name)
    given = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        results = {kind: [pool.submit(job, kind, step, given).result() for step in (100, 10, 1)] for kind in JOBS}
    rows = [[kind, *(f"{taken:.3g} s, {mb:.0f} MB" for taken, mb, _ in points)] for kind, points in results.items()]
    table(["documents", *(f"{count:,}" for _, _, count in results["add"])], rows)
    if given.plot:
        plot(results, given.plot)


if __name__ == "__main__":
    main()
