"""What each search feature costs on an existing index. The features take turns, so that they share any noise.

python -m scripts.bench.features INDEX DATA_DIR QUERIES.jsonl [--url URL]
"""

import argparse
import statistics
import tempfile

from hybrid_es import RRF, HybridIndex
from scripts.bench.common import lines, median_ms, seconds, table

FEATURES = {
    "RRF": {"fusion": RRF()},
    "default": {},
    "best": {"fusion": "best"},
    "highlights": {"highlight": True},
    "passages": {"passages": 5},
    "100 hits": {"size": 100},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("name", "data_dir", "queries", "--url"):
        parser.add_argument(name)
    given = parser.parse_args()
    queries = [row["text"] for row in lines(given.queries)[:300]]
    with HybridIndex.open(given.name, given.url, given.data_dir) as index:
        for _ in range(4 if given.url else 1):  # Java compiles a path after thousands of runs
            index.search_many(queries, fusion="best")
        times = {feature: [] for feature in FEATURES}
        for start in range(0, len(queries), 20):
            for feature, options in FEATURES.items():
                times[feature] += [seconds(index.search, query, **options) for query in queries[start : start + 20]]
        medians = {feature: 1000 * statistics.median(taken) for feature, taken in times.items()}
        for top in (20, 100):
            medians[f"rerank {top}"] = median_ms(lambda query, top=top: index.search(query, rerank=top), queries[:5])
        if given.url:
            with tempfile.TemporaryDirectory() as folder:
                ready = seconds(lambda: HybridIndex.open(given.name, given.url, folder).close())
            print(f"A new replica of {len(index):,} documents was ready in {ready:.2f} s.\n")
    table(["", "median ms", "times RRF"], [[feature, ms, ms / medians["RRF"]] for feature, ms in medians.items()])


if __name__ == "__main__":
    main()
