"""One phase of the peer benchmark for one system, in a process of its own. It prints its figures as JSON."""

import json
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.bench.common import MODEL, documents, peak_mb, sample, seconds, whole_text
from scripts.bench.systems import SYSTEMS, Ours, OursOnServer

PATIENCE = 5  # seconds of queries for each figure, so that a slow system does not take all day
THREADS = 8


def our_encoder(runtime="auto"):
    import numpy as np

    from hybrid_es.encoders.models import DenseModel

    model = DenseModel.load(MODEL, runtime=runtime)
    return lambda texts: np.array([windows.vectors[0] for windows in model.documents([(t, 0) for t in texts], False)])


def fresh(job, label):
    system = SYSTEMS[job["system"]](Path(job["work"]) / f"{job['system']}-{label}", job["url"])
    shutil.rmtree(system.folder, ignore_errors=True)
    system.clear()
    system.load()
    return system


def rate(job, label, some, lent=None, **options):
    system = fresh(job, label)
    if lent:
        system.lend(lent)
    taken = seconds(system.build, some, **options)
    if isinstance(system, Ours):
        system.index.close()
    system.clear()
    return len(some) / taken


def encoded(job):
    """An index of the whole corpus, so that it is encoded once for all the systems."""
    from hybrid_es import HybridIndex, IndexNotFoundError

    name, folder = job["encoded"]
    try:
        return HybridIndex.open(name, data_dir=folder, follow=False)
    except IndexNotFoundError:
        index = HybridIndex.create(name, data_dir=folder, follow=False)
        index.add(documents(job["corpus"]))
        return index


def peer_vectors(job, corpus):
    """Where relevance is judged, the model's own fp32 vectors. Elsewhere, our first windows."""
    import numpy as np

    from hybrid_es.core.encoding import vectors_of

    if job["judged"]:
        if not (cache := Path(job["work"]) / "vectors.npy").exists():
            np.save(cache, our_encoder("fp32")(list(map(whole_text, corpus))))
        return np.load(cache)
    with encoded(job) as index:
        generation = index._live.current
        digests = [generation.encoders.text(document).digest for document in corpus]
        known = generation.store.encodings(digests)
    return np.array([vectors_of(known[digest])[0] for digest in digests], np.float32)


def index(job):
    """Rates are taken on a sample. The whole corpus is then built, untimed, from encodings that were made once."""
    import numpy as np

    corpus = documents(job["corpus"])
    some = sample(corpus, job["words"])
    rate(job, "warm", some[:20])
    if issubclass(SYSTEMS[job["system"]], Ours):
        figures = {"rate": rate(job, "a", some), "same tokens": rate(job, "b", some, windows=False)}
        system = fresh(job, "whole")
        with encoded(job) as source:
            system.build(corpus, spares=[source._live.current.store])
        system.index.sync()
        return figures | {"again": len(corpus) / seconds(system.index.add, corpus), "disk": system.disk()}
    encode = our_encoder()
    figures = {"rate": rate(job, "a", some), "lent rate": rate(job, "b", some, encode)}
    vectors = dict(zip(map(whole_text, corpus), peer_vectors(job, corpus), strict=True))
    system = fresh(job, "whole")
    system.lend(lambda asked: np.array([vectors[text] if text in vectors else encode([text])[0] for text in asked]))
    system.build(corpus)
    return figures | {"disk": system.disk()}


def opened(job):
    system = SYSTEMS[job["system"]](Path(job["work"]) / f"{job['system']}-whole", job["url"])
    system.open()
    return system


def timings(system, queries):
    times = []
    for _ in range(2):  # the first round warms up
        times, end = [], time.perf_counter() + PATIENCE
        while len(times) < len(queries) and (time.perf_counter() < end or len(times) < 20):
            times.append(seconds(system.search, queries[len(times)]))
    some = queries[: len(times)]
    figures = {"p50": 1000 * statistics.median(times), "p95": 1000 * statistics.quantiles(times, n=20)[-1]}
    figures["batch"] = len(some) / seconds(system.search_many, some)
    if system.thread_safe:
        with ThreadPoolExecutor(THREADS) as pool:
            figures["concurrent"] = len(some) / seconds(lambda: list(pool.map(system.search, some)))
    return figures


def query(job):
    system, queries = opened(job), list(job["queries"].values())
    figures = {"rankings": dict(zip(job["queries"], system.search_many(queries), strict=True))} if job["judged"] else {}
    for _ in range(10 * isinstance(system, OursOnServer)):  # Java compiles a path after thousands of runs
        system.search_many(queries)
    figures |= {**timings(system, queries), "memory": peak_mb()}
    if not isinstance(system, Ours):
        system.lend(our_encoder())
        figures["lent"] = timings(system, queries)
    return figures


def cold(job):
    return opened(job).search(next(iter(job["queries"].values())))


if __name__ == "__main__":
    print("\n" + json.dumps({"index": index, "query": query, "cold": cold}[sys.argv[1]](json.load(sys.stdin))))
