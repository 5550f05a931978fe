"""A SPLADE model on a BEIR collection, without windows: its nDCG@10, and each home's recall and time.

python -m scripts.bench.sparse BEIR_FOLDER MODEL [--expect 0.71] [--url URL]
"""

import argparse
import sys
import tempfile
import uuid

import numpy as np

from hybrid_es import HybridIndex
from scripts.bench.common import documents, judged, median_ms, ndcg, table


def measure(index, queries, judgments):
    generation = index._live.current
    view, rankings, recalls = generation.segments.view(), {}, []
    for id, query in queries.items():
        rankings[id] = [hit.id for hit in index.search(query, legs=["sparse"], strict=True).hits]
        exact = view.score(generation.encoders.sparse.query(query), np.arange(len(view.alive)))
        best = view.keys(np.argsort(-exact)[: min(10, int((exact > 0).sum()))])
        recalls += [key in rankings[id] for key in best]
    taken = median_ms(lambda query: index.search(query, legs=["sparse"]), queries.values())
    return [ndcg(judgments, rankings), f"{np.mean(recalls):.4f}", taken]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("folder", "model", "--url"):
        parser.add_argument(name)
    parser.add_argument("--expect", type=float, help="fail unless nDCG@10 is within 0.01 of this")
    given, name = parser.parse_args(), f"sparse-{uuid.uuid4().hex[:8]}"
    queries, judgments = judged(given.folder)
    with (
        tempfile.TemporaryDirectory() as folder,
        HybridIndex.create(name, data_dir=folder, dense=None, sparse=given.model, windows=False) as index,
    ):
        index.add(documents(f"{given.folder}/corpus.jsonl"))
        rows = [["FAISS, embedded", *measure(index, queries, judgments)]]
        if given.url:
            index.reindex(url=given.url)
            try:
                rows.append(["FAISS, on a server", *measure(index, queries, judgments)])
                index.reindex(sparse_home="server")
                rows.append(["the server", *measure(index, queries, judgments)])
            finally:
                index.close()
                HybridIndex.drop(name, given.url, folder)
    table(["home", "nDCG@10", "recall@10 of the exact dot product", "median ms"], rows)
    if given.expect and any(abs(row[1] - given.expect) > 0.01 for row in rows):
        sys.exit(f"nDCG@10 is not within 0.01 of {given.expect}.")


if __name__ == "__main__":
    main()
