"""One phase of the peer benchmark for one system, in a process of its own. It prints its figures as JSON.

The workers take turns, so that the machine's drift falls on all alike: at each `turn`, one waits to be told to go on.
"""

import json
import shutil
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path

from scripts.bench.common import MODEL, documents, peak_mb, sample, seconds, whole_text
from scripts.bench.systems import SYSTEMS, Ours, OursOnServer

PATIENCE = 3  # seconds of queries for a round of throughput, so that a slow system does not take all day
THREADS = 8
ROUNDS = 5
INDEXING_ROUNDS = 3
SAYS = "worker: "  # libraries print too


def say(figures):
    print(f"\n{SAYS}{json.dumps(figures)}", flush=True)


def turn():
    say(None)
    if not sys.stdin.readline():
        sys.exit("The benchmark has ended.")


def our_encoder(runtime="auto"):
    import numpy as np

    from hybrid_es.encoders.models import DenseModel

    model = DenseModel.load(MODEL, runtime=runtime)
    return lambda texts: np.array([windows.vectors[0] for windows in model.documents([(t, 0) for t in texts], False)])


def system_of(job, label="whole"):
    return SYSTEMS[job["system"]](Path(job["work"]) / f"{job['system']}-{label}", job["url"])


def fresh(job, label):
    system = system_of(job, label)
    shutil.rmtree(system.folder, ignore_errors=True)
    system.clear()
    system.load()
    return system


def rate(job, label, some, lent=None, **options):
    system = fresh(job, label)
    turn()
    with system.lent(lent) if lent else nullcontext():
        taken = seconds(system.build, some, **options)
    if isinstance(system, Ours):
        system.index.close()
    system.clear()
    return len(some) / taken


def rates(job, some, ways):
    """The median rate of each way to index."""
    rounds = [[rate(job, "timed", some, **way) for way in ways.values()] for _ in range(INDEXING_ROUNDS)]
    turn()
    return dict(zip(ways, map(statistics.median, zip(*rounds, strict=True)), strict=True))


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
        figures = rates(job, some, {"rate": {}, "same tokens": {"windows": False}})
        system = fresh(job, "whole")
        with encoded(job) as source:
            system.build(corpus, spares=[source._live.current.store])
        system.index.sync()
        with system.index:
            figures["again"] = len(corpus) / seconds(system.index.add, corpus)
        return figures | {"disk": system.disk()}
    encode = our_encoder()
    figures = rates(job, some, {"rate": {}, "lent rate": {"lent": encode}})
    vectors = dict(zip(map(whole_text, corpus), peer_vectors(job, corpus), strict=True))
    system = fresh(job, "whole")
    with system.lent(lambda asked: np.array([vectors[t] if t in vectors else encode([t])[0] for t in asked])):
        system.build(corpus)
    return figures | {"disk": system.disk()}


def opened(job):
    system = system_of(job)
    system.open()
    return system


def warmed(system, queries):
    """As many of the queries as it answers within PATIENCE."""
    count, end = 0, time.perf_counter() + PATIENCE
    while count < len(queries) and (time.perf_counter() < end or count < 20):
        system.search(queries[count])
        count += 1
    return queries[:count]


def summary(found):
    times = found.pop("times")
    figures = {"p50": 1000 * statistics.median(times), "p95": 1000 * statistics.quantiles(times, n=20)[-1]}
    return figures | {name: statistics.median(rates) for name, rates in found.items()}


def query(job):
    system, queries, threads = opened(job), list(job["queries"].values()), ThreadPoolExecutor(THREADS)
    figures = {"rankings": dict(zip(job["queries"], system.search_many(queries), strict=True))} if job["judged"] else {}
    for _ in range(10 * isinstance(system, OursOnServer)):  # Java compiles a path after thousands of runs
        system.search_many(queries)
    some, ways = warmed(system, queries), {"batch": system.search_many}
    if system.thread_safe:
        ways["concurrent"] = lambda some: list(threads.map(system.search, some))
    for way in ways.values():
        way(some)
    figures["memory"] = peak_mb()
    encoders = {"own": nullcontext} | (
        {} if isinstance(system, Ours) else {"lent": partial(system.lent, our_encoder())}
    )
    found = {encoder: defaultdict(list) for encoder in encoders}
    for start, name in product(range(ROUNDS), ["times", "batch", "concurrent"]):
        turn()
        for encoder, context in encoders.items():
            with context():
                if name == "times":
                    found[encoder][name] += [seconds(system.search, query) for query in queries[start::ROUNDS]]
                elif name in ways:
                    found[encoder][name].append(len(some) / seconds(ways[name], some))
    turn()
    return figures | summary(found.pop("own")) | {encoder: summary(lent) for encoder, lent in found.items()}


def cold(job):
    return opened(job).search(next(iter(job["queries"].values())))


if __name__ == "__main__":
    say({"index": index, "query": query, "cold": cold}[sys.argv[1]](json.loads(sys.stdin.readline())))
