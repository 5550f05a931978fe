"""Filters under updates, a new replica, and the follower's lag, on the largest index that `growth` left.

    python -m scripts.bench.live DATA_DIR QUERIES.jsonl [--url URL]

It works on a copy, which it moves to the server if there is one.
"""

import argparse
import itertools
import random
import shutil
import statistics
import tempfile
import threading
import time
from pathlib import Path

import httpx
import numpy as np

from hybrid_es import HybridIndex
from scripts.bench.common import lines, median_ms, seconds, table
from tests.proxy import Proxy, read_only

NAME = "growth-1"
WIDTHS = (1, 10, 100, 500, 1000, 3000, 9000)  # of 10,000 buckets


def between(low, width):
    return {"range": {"bucket": {"gte": low, "lt": low + width}}}


def recalls(index, stored, queries):
    generation = index._live.current
    view, keys = generation.segments.view(), np.array(list(stored))
    rows, buckets = view.rows(keys.tolist()), np.array([document["bucket"] for document in stored.values()])
    found = {width: [] for width in WIDTHS}
    for query in queries:
        exact = view.score(generation.encoders.dense.query(query), rows)
        for width in WIDTHS:
            tenth = np.sort(exact[buckets < width])[-10]
            hits = index.search(query, legs=["dense"], filter=between(0, width), strict=True).hits
            found[width].append(sum(hit.score >= tenth and hit.document["bucket"] < width for hit in hits) / 10)
    return {width: statistics.mean(shares) for width, shares in found.items()}


def filters(index, queries):
    stored, stop, rng = dict(index.export()), threading.Event(), random.Random(0)
    recall, some = recalls(index, stored, queries[:100]), list(stored.values())

    def update():
        while not stop.wait(0.25):
            index.add({**document, "bucket": rng.randrange(10_000)} for document in rng.sample(some, 5))

    writer, rows, lows = threading.Thread(target=update), [], itertools.cycle(range(1, 1000))
    writer.start()
    try:
        for width in (*WIDTHS[::2], *WIDTHS):  # the first four warm the server up
            plain = median_ms(index.search, queries)
            seen = median_ms(lambda query, width=width: index.search(query, filter=between(0, width)), queries)
            new = median_ms(lambda query, width=width: index.search(query, filter=between(next(lows), width)), queries)
            rows.append([f"{width / 100:g}%", f"{recall[width]:.3f}", plain, seen / plain, new / plain])
    finally:
        stop.set()
        writer.join()
    table(["matching", "dense recall@10", "unfiltered ms", "seen filter, times", "new filter, times"], rows[4:])


def lags(index, url, label):
    """Seconds from BM25 finding another program's write to the dense leg finding it."""
    for n in range(20):
        text = f"zebrafinch{label}{n} plays the accordion on day {n}"
        time.sleep(random.Random(n).random())
        httpx.put(f"{url}/{NAME}/_doc/{label}-{n}", json={"text": text}).raise_for_status()
        seen = {}
        while len(seen) < 2:
            for leg in {"bm25", "dense"} - set(seen):
                if f"{label}-{n}" in [hit.id for hit in index.search(text, legs=[leg]).hits]:
                    seen[leg] = time.monotonic()
            time.sleep(0.02)
        yield seen["dense"] - seen["bm25"]


def report_lag(index, url, rights):
    waits = list(lags(index, url, rights))
    print(f"Lag with {rights} rights: median {statistics.median(waits):.2f} s, worst {max(waits):.2f} s.")


def replicas(index, url, folder):
    """Encoding is timed on every 60th document, before each replica, and scaled to the corpus."""
    encoders, rows = index._live.current.encoders, []
    texts = [encoders.text(document) for _, document in index.export()]
    for n in range(3):
        encoding = seconds(encoders.encode, texts[n::60]) * len(texts) / len(texts[n::60])
        replica = seconds(lambda n=n: HybridIndex.open(NAME, url, Path(folder, f"replica-{n}")).close())
        rows.append([f"{len(texts):,}", encoding, replica, encoding / replica])
    table(["documents", "encoding, s", "a new replica, s", "ratio"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data_dir", "queries", "--url"):
        parser.add_argument(name)
    given = parser.parse_args()
    queries = [row["text"] for row in lines(given.queries)[:150]]
    with tempfile.TemporaryDirectory() as folder:
        for part in ("embedded", "vectors/embedded"):
            shutil.copytree(Path(given.data_dir, part, NAME), Path(folder, part, NAME))
        with HybridIndex.open(NAME, data_dir=folder) as index:
            if not given.url:
                return filters(index, queries)
            index.reindex(url=given.url)
            try:
                replicas(index, given.url, folder)
                filters(index, queries)
                report_lag(index, given.url, "all")
                index.close()
                with Proxy(given.url) as proxy:
                    proxy.rule = read_only
                    with HybridIndex.open(NAME, proxy.url, Path(folder, "reader")) as reader:
                        report_lag(reader, given.url, "reading")
            finally:
                index.close()
                HybridIndex.drop(NAME, given.url, folder)
    return None


if __name__ == "__main__":
    main()
