"""Indexing, queries, SPLADE and reranking beside sentence-transformers' own classes, in one run.

    python -m scripts.bench.encoders BEIR_FOLDER [--dense MODEL] [--reranker MODEL] [--sparse MODEL] [--words N]

On a machine with a GPU, both sides use it.
"""

import argparse
import tempfile

from sentence_transformers import CrossEncoder, SentenceTransformer, SparseEncoder

from hybrid_es import HybridIndex
from hybrid_es.core.settings import DEFAULT_RERANKER
from hybrid_es.encoders import models
from scripts.bench.common import MODEL, documents, judged, median_ms, ndcg, sample, seconds, table, whole_text


def rate(label, count, ours, theirs):
    return [f"{label}/s", count / ours, count / theirs, theirs / ours]


def indexing(name, some, queries, folder):
    model, loaded = SentenceTransformer(name), models.DenseModel.load(name)
    model.encode(queries[:40])
    loaded.documents([(query, 0) for query in queries], False)
    theirs = seconds(model.encode, list(map(whole_text, some)))
    for windows in (False, True):
        with HybridIndex.create(f"windows-{windows}".lower(), data_dir=folder, dense=name, windows=windows) as index:
            label = f"whole indexing, {'with windows' if windows else 'same tokens'}, documents"
            yield rate(label, len(some), seconds(index.add, some), theirs)
            if windows:
                index.search_many(queries)
                ours, alone = median_ms(index.search, queries), median_ms(model.encode, queries)
                yield ["whole hybrid query, against encoding it, ms", ours, alone, alone / ours]


def sparse(name, some):
    texts, ours, theirs = list(map(whole_text, some)), models.SparseModel.load(name), SparseEncoder(name)
    theirs.encode_document(texts[:8])
    ours.documents([(text, 0) for text in texts[:64]], False)
    taken = seconds(ours.documents, [(text, 0) for text in texts], False)
    return rate("SPLADE, documents", len(texts), taken, seconds(theirs.encode_document, texts))


def reranking(name, index, queries, judgments):
    ours, theirs = models.CrossEncoder.load(name), CrossEncoder(name)
    scorers = [ours.score, lambda query, texts: theirs.predict([(query, text) for text in texts])]
    for score in scorers:
        score("warm", ["up"] * 20)
    taken, rankings, pairs = [0, 0], [{}, {}], 0
    for id, query in queries.items():
        hits = index.search(query, size=20).hits
        pairs += len(texts := [whole_text(hit.document) for hit in hits])
        for side, score in enumerate(scorers):
            scores = []
            taken[side] += seconds(lambda: scores.extend(score(query, texts)))  # noqa: B023
            rankings[side][id] = [hit.id for _, hit in sorted(zip(scores, hits, strict=True), key=lambda p: -p[0])]
    yield rate("reranking, pairs", pairs, *taken)
    yield ["its nDCG@10", *(f"{ndcg({id: judgments[id] for id in queries}, side):.4f}" for side in rankings), None]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--dense", default=MODEL)
    parser.add_argument("--reranker", default=DEFAULT_RERANKER)
    parser.add_argument("--sparse", help="a SPLADE model")
    parser.add_argument("--words", type=int, default=10**9, help="index a sample of this size, not the whole corpus")
    parser.add_argument("--reranked", type=int, default=40, help="queries whose top 20 are reranked")
    given = parser.parse_args()
    some, (queries, judgments) = sample(documents(f"{given.folder}/corpus.jsonl"), given.words), judged(given.folder)
    with tempfile.TemporaryDirectory() as folder:
        rows = list(indexing(given.dense, some, list(queries.values()), folder))
        with HybridIndex.open("windows-true", data_dir=folder) as index:
            rows += reranking(given.reranker, index, dict(list(queries.items())[: given.reranked]), judgments)
    rows += [sparse(given.sparse, some[:300])] if given.sparse else []
    table(["", "hybrid_es", "sentence-transformers", "ratio"], rows)


if __name__ == "__main__":
    main()
