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
from pathlib import Path

from scripts.bench.common import judged, ndcg, seconds, table
from scripts.bench.systems import PACKAGES, SYSTEMS, Ours

QUIET = {"HAYSTACK_TELEMETRY_ENABLED": "false", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
SPEEDS = ("p50", "p95", "batch", "concurrent")


def run(command, job=None):
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, env=os.environ | QUIET)
    if done.returncode:
        sys.exit(f"{done.stderr[-3000:]}\n{job['system']} ended with status {done.returncode}.")
    return json.loads(done.stdout.splitlines()[-1])


def measure(job, peers_python):
    ours = issubclass(SYSTEMS[job["system"]], Ours)
    worker = [sys.executable if ours else peers_python, "-m", "scripts.bench.worker"]
    figures = run([*worker, "index"], job) | run([*worker, "query"], job)
    system, cold = SYSTEMS[job["system"]](Path(job["work"]) / f"{job['system']}-whole", job["url"]), [*worker, "cold"]
    if ours:
        cold = [Path(sys.executable).with_name("hybrid-es"), "search", system.name, next(iter(job["queries"].values()))]
        cold += ["--json", "--data-dir", system.folder, *(["--url", system.url] if system.url else [])]
    figures["cold"] = min(seconds(run, cold, job) for _ in range(2))
    print(job["system"], {k: v for k, v in figures.items() if k != "rankings"}, file=sys.stderr, flush=True)
    return figures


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
        "url": given.url,
        "words": given.words,
        "encoded": given.encoded or ["encoded", str(work)],
    }
    report({name: measure(job | {"system": name}, given.work / "peers/bin/python") for name in given.only}, judgments)


if __name__ == "__main__":
    main()
