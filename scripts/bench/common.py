"""What the benchmarks share: data, clocks and tables."""

import json
import random
import statistics
import time
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def documents(path):
    return [{"id": row["_id"], "title": row.get("title", ""), "text": row["text"]} for row in lines(path)]


def whole_text(document):
    return f"{document['title']} {document['text']}".strip()


def sample(documents, words):
    """A seeded random part of the corpus, of about this many words."""
    mean = statistics.mean(len(whole_text(document).split()) for document in documents)
    return random.Random(0).sample(documents, min(len(documents), round(words / mean)))


def judged(folder, split="test"):
    """The queries that have judgments, and the judgments."""
    judgments = {}
    for line in (Path(folder) / "qrels" / f"{split}.tsv").read_text().splitlines()[1:]:
        query, document, grade = line.split("\t")
        judgments.setdefault(query, {})[document] = int(grade)
    texts = {row["_id"]: row["text"] for row in lines(Path(folder) / "queries.jsonl")}
    return {id: texts[id] for id in judgments}, judgments


def ndcg(judgments, rankings):
    import ir_measures

    run = {query: {id: -rank for rank, id in enumerate(ids)} for query, ids in rankings.items()}
    return ir_measures.calc_aggregate([ir_measures.nDCG @ 10], judgments, run)[ir_measures.nDCG @ 10]


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def median_ms(work, items):
    return 1000 * statistics.median(seconds(work, item) for item in items)


def folder_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def peak_mb():
    """This process's largest resident size. Linux only."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def table(headings, rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return "" if value is None else str(value)

    for row in (headings, ["---", *["--:"] * (len(headings) - 1)], *rows):
        print("|", " | ".join(map(cell, row)), "|", flush=True)
    print()
