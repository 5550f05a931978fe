"""hybrid_es beside txtai, LanceDB, Haystack and LangChain, on the same data and model.

    python -m scripts.bench.peers BEIR_FOLDER --url URL [--corpus OTHER.jsonl]

The peers are installed in an environment of their own, under --work. With --corpus, the folder gives only the queries.
The server needs OpenSearch's k-NN plugin, for Haystack.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path
from subprocess import PIPE

from scripts.bench.common import judged, ndcg, seconds, table
from scripts.bench.systems import PACKAGES, SYSTEMS, Ours
from scripts.bench.worker import SAYS, system_of

ENV = os.environ | {"HAYSTACK_TELEMETRY_ENABLED": "false", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
SPEEDS = ("p50", "p95", "batch", "concurrent")


def is_ours(job):
    return issubclass(SYSTEMS[job["system"]], Ours)


def worker(job, phase):
    return [sys.executable if is_ours(job) else job["python"], "-m", "scripts.bench.worker", phase]


def turns(job, phase):
    """Each step lets the system's worker take one turn. It yields None, and at the end its figures."""
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(worker(job, phase), stdin=PIPE, stdout=PIPE, stderr=errors, text=True, env=ENV) as process,
    ):
        print(json.dumps(job), file=process.stdin, flush=True)
        figures = None
        for said in (line for line in process.stdout if line.startswith(SAYS)):
            if (figures := json.loads(said.removeprefix(SAYS))) is None:
                yield None
                print(file=process.stdin, flush=True)
        if process.wait():
            errors.seek(0)
            sys.exit(f"{errors.read()[-3000:]}\n{job['system']} ended with status {process.returncode}.")
    yield figures


def cold(job):
    command = worker(job, "cold")
    if is_ours(job):
        system, query = system_of(job), next(iter(job["queries"].values()))
        command = [Path(sys.executable).with_name("hybrid-es"), "search", system.name, query]
        command += ["--json", "--data-dir", system.folder, *(["--url", system.url] if system.url else [])]
    return seconds(subprocess.run, command, input=json.dumps(job), stdout=PIPE, text=True, env=ENV, check=True)


def measure(jobs):
    results = {job["system"]: {} for job in jobs}
    for phase in ("index", "query"):
        print(f"Timing: {phase}", file=sys.stderr, flush=True)
        for said in zip_longest(*(turns(job, phase) for job in jobs)):
            for figures, more in zip(results.values(), said, strict=True):
                figures.update(more or {})
    starts = [list(map(cold, jobs)) for _ in range(2)]
    for figures, *taken in zip(results.values(), *starts, strict=True):
        figures["cold"] = min(taken)
    return results


def report(results, judgments):
    rows = []
    for name, found in results.items():
        relevance = f"{ndcg(judgments, found['rankings']):.3f}" if "rankings" in found else None
        sizes = [found["cold"], found["memory"], found["disk"] / 1e6]
        rows.append([name, relevance, found["rate"], *map(found.get, SPEEDS), *sizes])
        if "lent" in found:
            rows.append(
                [f"{name}, our encoder", None, found["lent rate"], *map(found["lent"].get, SPEEDS), *[None] * 3]
            )
    headings = ["nDCG@10", "documents/s", "p50 ms", "p95 ms", "batch/s", "8 threads/s", "cold s", "RAM MB", "disk MB"]
    table(["system", *headings], rows)

    def ratio(name, ours, theirs=None):
        peers = [found for found in results.values() if "lent" in found]
        peers = [results["Haystack"]] if name == "server" else peers
        values = [found[theirs or ours] for found in peers if (theirs or ours) in found]
        mine = results[name][ours]
        return min(values) / mine if ours in ("p50", "p95", "cold") else mine / max(values)

    measures = [*((speed,) for speed in SPEEDS), ("same tokens", "rate"), ("rate",), ("again", "rate"), ("cold",)]
    headings = [*SPEEDS, "indexing, same tokens", "indexing, windows", "indexing again", "cold"]
    ours = [name for name in ("embedded", "server") if name in results]
    table(["times the fastest peer", *headings], [[name, *(ratio(name, *m) for m in measures)] for name in ours])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", required=True)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--work", type=Path, default=Path(".cache/bench"))
    parser.add_argument("--words", type=int, default=100_000, help="the size of the sample that indexing is timed on")
    parser.add_argument("--encoded", nargs=2, metavar=("NAME", "DATA_DIR"), help="an embedded index of the corpus")
    parser.add_argument("--only", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    given = parser.parse_args()
    subprocess.run(["scripts/install", given.work / "peers", "--quiet", "--editable", ".", *PACKAGES], check=True)
    queries, judgments = judged(given.folder)
    work = given.work.resolve() / (given.corpus.stem if given.corpus else given.folder.name)
    work.mkdir(exist_ok=True)
    job = {
        "corpus": str(given.corpus or given.folder / "corpus.jsonl"),
        "queries": dict(list(queries.items())[:300]) if given.corpus else queries,
        "judged": not given.corpus,
        "work": str(work),
        "python": str(given.work / "peers/bin/python"),
        "url": given.url,
        "words": given.words,
        "encoded": given.encoded or ["encoded", str(work)],
    }
    report(measure([job | {"system": name} for name in given.only]), judgments)


if __name__ == "__main__":
    main()
