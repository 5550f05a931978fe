"""How often a part-number query has the right product first, in a generated catalogue of look-alikes.

python -m scripts.bench.catalogue [--url URL]
"""

import argparse
import random
import sys
import tempfile
import uuid

from hybrid_es import RRF, HybridIndex
from scripts.bench.common import table
from tests.catalogue import catalogue, part_queries

FUSIONS = {"default": None, "best": "best", "plain RRF": RRF()}


def shares(index, queries):
    for fusion in FUSIONS.values():
        results = index.search_many(list(queries), fusion=fusion, strict=True)
        yield sum(result.hits[0].id == id for result, id in zip(results, queries.values(), strict=True)) / len(queries)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url")
    url, name = parser.parse_args().url, f"catalogue-{uuid.uuid4().hex[:8]}"
    products = catalogue(5000, random.Random(2))
    queries = part_queries(products, 500, random.Random(3))
    with tempfile.TemporaryDirectory() as folder:
        with HybridIndex.create(name, url, folder) as index:
            index.add(products)
            found = list(shares(index, queries))
        HybridIndex.drop(name, url, folder)
    table(["", *FUSIONS], [["right product first", *found]])
    if found[0] < 0.99:
        sys.exit("The default is below 99%.")


if __name__ == "__main__":
    main()
