"""Indexing, queries, SPLADE and reranking beside sentence-transformers' own classes, in one run.

    python -m scripts.bench.encoders BEIR_FOLDER [--dense MODEL] [--reranker MODEL] [--sparse MODEL] [--words N]

On a machine with a GPU, both sides use it.
"""

import argparse
import tempfile
from functools import partial
from statistics import median

from sentence_transformers import CrossEncoder, SentenceTransformer, SparseEncoder

from hybrid_es import RRF, HybridIndex
from hybrid_es.core.settings import DEFAULT_RERANKER
from hybrid_es.encoders import models
from scripts.bench.common import MODEL, documents, judged, median_ms, ndcg, sample, seconds, table, whole_text


def rate(label, count, ours, theirs):
    return [f"{label}/s", count / ours, count / theirs, theirs / ours]


def in_turns(works, items, block):
    """Each work's times, block by block. Taking turns spreads the machine's drift over all of them."""
    blocks = (items[start : start + block] for start in range(0, len(items), block))
    return list(zip(*([work(some) for work in works] for some in blocks), strict=True))


def total_seconds(works, items, block):
    return map(sum, in_turns([partial(seconds, work) for work in works], items, block))


def indexing(name, some, queries, folder, block):
    model, loaded = SentenceTransformer(name), models.DenseModel.load(name)
    model.encode(queries[:40])
    loaded.documents([(query, 0) for query in queries], False)
    with (
        HybridIndex.create("starts", data_dir=folder, dense=name, windows=False) as starts,
        HybridIndex.create("windows", data_dir=folder, dense=name) as index,
    ):
        works = [starts.add, index.add, lambda some: model.encode(list(map(whole_text, some)))]
        works.append(lambda some: loaded.documents([(whole_text(document), 0) for document in some], False))
        same, windowed, theirs, encoded = total_seconds(works, some, block)
        yield rate("encoding alone, same tokens, documents", len(some), encoded, theirs)
        yield rate("whole indexing, same tokens, documents", len(some), same, theirs)
        yield rate("whole indexing, with windows, documents", len(some), windowed, theirs)
        index.search_many(queries)
        ours, alone = map(median, in_turns([partial(median_ms, f) for f in (index.search, model.encode)], queries, 30))
        yield ["whole hybrid query, against encoding it, ms", ours, alone, alone / ours]


def sparse(name, some, block):
    texts, ours, theirs = list(map(whole_text, some)), models.SparseModel.load(name), SparseEncoder(name)
    works = [lambda texts: ours.documents([(text, 0) for text in texts], False), theirs.encode_document]
    in_turns(works, texts[:32], 32)
    return rate("SPLADE, documents", len(texts), *total_seconds(works, texts, block))


def reranking(name, index, queries, judgments):
    """Each side orders the same 20 hits. Our search reads their best passages, and its retrieval is timed too."""
    ours, theirs = models.CrossEncoder.load(name), CrossEncoder(name)

    def our_search(query, hits):
        found = index.search(query, size=20, rerank=20, rerank_blend=False, fusion=RRF(), strict=True).hits
        return list(map({hit.id: hit.rerank_score for hit in found}.get, (hit.id for hit in hits)))

    scorers = [
        our_search,
        lambda query, hits: ours.score(query, [whole_text(hit.document) for hit in hits]),
        lambda query, hits: theirs.predict([(query, whole_text(hit.document)) for hit in hits]),
    ]
    for score in scorers:
        score("warm up", index.search("warm up", size=20, fusion=RRF()).hits)
    taken, rankings, pairs = [0, 0, 0], [{}, {}, {}], 0
    for id, query in queries.items():
        pairs += len(hits := index.search(query, size=20, fusion=RRF()).hits)
        for side, score in enumerate(scorers):
            scores = []
            taken[side] += seconds(lambda: scores.extend(score(query, hits)))  # noqa: B023
            rankings[side][id] = [hit.id for _, hit in sorted(zip(scores, hits, strict=True), key=lambda p: -p[0])]
    found = [ndcg({id: judgments[id] for id in queries}, side) for side in rankings]
    for side, label in enumerate(["a whole reranked search", "reranking the same tokens"]):
        yield rate(f"{label}, pairs", pairs, taken[side], taken[2])
        yield ["its nDCG@10", f"{found[side]:.4f}", f"{found[2]:.4f}", None]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--dense", default=MODEL)
    parser.add_argument("--reranker", default=DEFAULT_RERANKER)
    parser.add_argument("--sparse", help="a SPLADE model")
    parser.add_argument("--words", type=int, default=10**9, help="index a sample of this size, not the whole corpus")
    parser.add_argument("--block", type=int, default=400, help="documents that each side takes in its turn")
    parser.add_argument("--reranked", type=int, default=40, help="queries whose top 20 are reranked")
    given = parser.parse_args()
    some, (queries, judgments) = sample(documents(f"{given.folder}/corpus.jsonl"), given.words), judged(given.folder)
    with tempfile.TemporaryDirectory() as folder:
        rows = list(indexing(given.dense, some, list(queries.values()), folder, given.block))
        with HybridIndex.open("windows", data_dir=folder, reranker=given.reranker) as index:
            rows += reranking(given.reranker, index, dict(list(queries.items())[: given.reranked]), judgments)
    rows += [sparse(given.sparse, some[: 2 * given.block], given.block // 2)] if given.sparse else []
    table(["", "hybrid_es", "sentence-transformers", "ratio"], rows)


if __name__ == "__main__":
    main()
