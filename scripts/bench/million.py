"""A million vectors: our FAISS segment beside an exact FAISS scan, on one thread.

    python -m scripts.bench.million INDEX DATA_DIR QUERIES.jsonl [--count N]

The vectors are those of an embedded index, and mixtures of each with one of its neighbours, with noise. The queries
are real, and are not in the index.
"""

import argparse
import tempfile
from pathlib import Path

import faiss
import numpy as np

from hybrid_es import HybridIndex
from hybrid_es.core.encoding import Encoding, Windows, unit
from hybrid_es.vectors.segment import Segment
from scripts.bench.common import folder_bytes, lines, median_ms, seconds, table


def grown(real, count):
    rng, parts = np.random.default_rng(0), [real]
    while sum(map(len, parts)) < count:
        order = rng.permutation(len(real))
        for block in np.array_split(order, max(len(real) // 2000, 1)):
            own = real[block]
            near = own[np.argpartition(-own @ own.T, 1, axis=1)[:, 1]]
            parts.append(unit(own + rng.uniform(0.3, 1, (len(own), 1)) * near + rng.normal(0, 0.02, own.shape)))
    return np.concatenate([part.astype(np.float16) for part in parts])[:count]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("name", "data_dir", "queries"):
        parser.add_argument(name)
    parser.add_argument("--count", type=int, default=1_000_000)
    given = parser.parse_args()
    with HybridIndex.open(given.name, data_dir=given.data_dir) as index:
        generation = index._live.current
        queries = np.array([generation.encoders.dense.query(row["text"]) for row in lines(given.queries)[:500]])
        view = generation.segments.view()
        vectors = grown(view.windows(np.flatnonzero(view.alive), queries.shape[1])[1], given.count)
    exact = faiss.IndexFlatIP(vectors.shape[1])
    exact.add(vectors.astype(np.float32))
    truth = exact.search(queries, 10)[1]
    faiss.omp_set_num_threads(1)
    scan = median_ms(lambda query: exact.search(query[None], 100), queries[:30])
    span, built = np.zeros((1, 2), int), []
    rows = ((n, str(n), 1, n, Encoding(Windows(vector[None], span)).pack()) for n, vector in enumerate(vectors))
    building = seconds(lambda: built.append(Segment.build(0, len(vectors), rows, quick=False)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "segment"
        segment = Segment.read(0, len(vectors), path, built.pop().write(path))
        found = (segment.top(query, 100, None) for query in queries)
        recall = np.mean(
            [len(set(r[np.argsort(-s)[:10]]) & set(t)) / 10 for (r, s), t in zip(found, truth, strict=True)]
        )
        ours = median_ms(lambda query: segment.top(query, 100, None), queries)
        sizes = [(path / "dense.faiss").stat().st_size / 1e6, folder_bytes(path) / 1e6]
    table(
        ["top 100", "recall@10", "median ms", "FAISS index MB", "all mapped files MB", "build s"],
        [["exact scan", 1.0, scan, *[vectors.nbytes * 2 / 1e6] * 2, None], ["ours", recall, ours, *sizes, building]],
    )


if __name__ == "__main__":
    main()
