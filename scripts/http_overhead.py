"""What HTTP adds to the library's median query. Exits with 1 if that is above both 2 ms and 30%.

    python scripts/http_overhead.py scifact scifact/queries.jsonl --data-dir DIR [--url URL]

The same queries go to an index in this process and to `hybrid-es serve`, with a key, in alternating blocks. The time
over HTTP includes the client's own work, and parsing the reply.
"""

import argparse
import os
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles

import orjson
from service_process import Client, serving

from hybrid_es import HybridIndex

BLOCK = 50


def compare(ways: dict[str, Callable[[str], list[str]]], queries: list[str]) -> dict[str, list[float]]:
    """Each way's milliseconds for each query after the first block, which warms up. All must give the same hits."""
    times: dict[str, list[float]] = {way: [] for way in ways}
    for number, start in enumerate(range(0, len(queries), BLOCK)):
        hits: dict[str, list[list[str]]] = {way: [] for way in ways}
        for way in sorted(ways, reverse=bool(number % 2)):
            for query in queries[start : start + BLOCK]:
                started = time.perf_counter()
                hits[way].append(ways[way](query))
                times[way].append(1000 * (time.perf_counter() - started))
        if any(found != hits[way] for found in hits.values()):
            sys.exit("The service and the library gave different hits.")
    return {way: taken[BLOCK:] for way, taken in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", help="an index that exists")
    parser.add_argument("queries", type=Path, help='JSON lines, each with a "text"')
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--url", default="")
    parser.add_argument("--count", type=int, default=1000, help="the most queries to time")
    given = parser.parse_args()
    queries = [orjson.loads(line)["text"] for line in given.queries.read_bytes().splitlines()][: BLOCK + given.count]
    if len(queries) < 2 * BLOCK:
        parser.error(f"it takes at least {2 * BLOCK} queries")

    key = secrets.token_hex(16)
    env = {**os.environ, "HYBRID_ES_READ_KEY": key, "HYBRID_ES_URL": given.url}
    with (
        HybridIndex.open(given.name, given.url or None, given.data_dir) as index,
        serving(given.name, "--data-dir", given.data_dir, env=env) as (_, port),
    ):
        call, path = Client(port, key), f"/indexes/{given.name}/search"
        ways = {
            "library": lambda query: [hit.id for hit in index.search(query).hits],
            "HTTP": lambda query: [hit["id"] for hit in call(path, {"query": query})[1]["hits"]],
        }
        times = compare(ways, queries)
    for way, taken in times.items():
        print(f"{way:8} median {median(taken):.2f} ms, p95 {quantiles(taken, n=20)[-1]:.2f} ms, {len(taken)} queries")
    library = median(times["library"])
    added, allowed = median(times["HTTP"]) - library, max(2, 0.3 * library)
    print(f"HTTP adds {added:.2f} ms ({added / library:.0%}); the limit is {allowed:.2f} ms.")
    return added > allowed


if __name__ == "__main__":
    sys.exit(main())
