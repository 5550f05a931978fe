"""Soaks the service with searches and writes, then overloads it. Exits with 1 if any check fails.

    python scripts/soak.py [--url URL] [--workers N] [--seconds 600]

It makes an index of its own from generated text, serves it on loopback, and drops it at the end. Every write has a
new text and every query is new, so that a cache with no bound shows as growing memory.
"""

import argparse
import os
import random
import secrets
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPException
from statistics import median, quantiles
from typing import Any, NamedTuple

import psutil
from service_process import Client, serving

from hybrid_es import HybridIndex
from hybrid_es.cli.demo import ARTICLES
from hybrid_es.service.limits import Limits

WORDS = sorted({word for article in ARTICLES.values() for word in " ".join(article).lower().split() if word.isalpha()})
IDS_EACH = 10  # a client writes only its own few ids, so the index keeps its size and each write can be checked
WRITES = 0.05
MOST_GROWTH = 0.10
SHED = {"429", "503"}


class Event(NamedTuple):
    kind: str
    outcome: str
    milliseconds: float


def text(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words))


def document(rng: random.Random, id: str) -> dict[str, Any]:
    return {"id": id, "title": text(rng, 4), "text": text(rng, 30), "group": f"g{rng.randrange(10)}"}


def first_in_each_leg(reply: Any) -> list[Any]:
    return [hit["document"] for hit in reply["hits"] if [leg["rank"] for leg in hit["legs"].values()] == [1, 1]]


class User:
    """One client. `stored` holds the ids that it has written and not deleted."""

    def __init__(self, number: int, name: str, events: list[Event]) -> None:
        self._number, self._name, self._events, self._rng = number, name, events, random.Random(number)
        self.stored: set[str] = set()

    def _send(self, call: Client, kind: str, path: str, body: object, right: Callable[[Any], object]) -> bool:
        started = time.perf_counter()
        try:
            status, reply = call(f"/indexes/{self._name}/{path}", body)
            outcome = str(status) if status != 200 else "ok" if right(reply) else f"wrong {kind}"
            if outcome not in ("ok", "429"):
                print(f"{outcome}: {body!r:.400} gave {reply!r:.800}", file=sys.stderr)
        except (OSError, HTTPException, ValueError) as error:
            outcome = type(error).__name__
            call.close()
        self._events.append(Event(kind, outcome, 1000 * (time.perf_counter() - started)))
        if outcome != "ok":
            time.sleep(0.1)
        return outcome == "ok"

    def _search(self, call: Client) -> None:
        rng = self._rng
        filtered = {"filter": {"term": {"group": f"g{rng.randrange(10)}"}}}
        options = rng.choice([{}, {}, {}, filtered, {"highlight": True, "facets": ["group"]}, {"fusion": "best"}])
        body = {"query": text(rng, rng.randint(2, 8)), **options}
        self._send(call, "search", "search", body, lambda reply: len(reply["hits"]) == 10 and not reply["degraded"])

    def _write(self, call: Client) -> None:
        id = f"client-{self._number}-{self._rng.randrange(IDS_EACH)}"
        if id in self.stored and self._rng.random() < 0.3:
            if self._send(call, "write", "delete", {"ids": [id]}, lambda reply: reply["deleted"] == 1):
                self.stored.remove(id)
            return
        new = document(self._rng, id)
        if self._send(call, "write", "documents", {"documents": [new]}, lambda reply: reply["added"] == 1):
            self.stored.add(id)
            body = {"query": f"{new['title']} {new['text']}", "size": 1}
            self._send(call, "search", "search", body, lambda reply: first_in_each_leg(reply) == [new])

    def run(self, port: int, key: str, end: float) -> None:
        with closing(Client(port, key)) as call:
            while time.monotonic() < end:
                (self._write if self._rng.random() < WRITES else self._search)(call)


def megabytes(process: psutil.Process) -> float:
    return sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]) / 1e6


def show(elapsed: float, seconds: float, events: list[Event], memory: float) -> None:
    taken = [event.milliseconds for event in events if event.kind == "search" and event.outcome == "ok"]
    writes = sum(event.kind == "write" and event.outcome == "ok" for event in events)
    cuts = quantiles(taken, n=100, method="inclusive") if len(taken) > 1 else [float("nan")] * 99
    others = dict(Counter(event.outcome for event in events if event.outcome != "ok")) or "none"
    print(
        f"{elapsed:5.0f} s {len(taken) / seconds:6.0f} searches/s {writes / seconds:5.1f} writes/s  "
        f"p50 {cuts[49]:5.0f} ms  p99 {cuts[98]:5.0f} ms  {memory:5.0f} MB  refused or failed: {others}",
        flush=True,
    )


class Soak:
    def __init__(self, name: str, port: int, key: str, process: psutil.Process) -> None:
        self._name, self._port, self._key, self._process = name, port, key, process
        self._events: list[Event] = []
        self.users: list[User] = []

    def phase(self, title: str, clients: int, seconds: float, rows: int) -> tuple[Counter[str], list[float]]:
        """Returns the count of each outcome, and the memory at each row."""
        print(f"\n{title}: {clients} clients for {seconds:g} s")
        self.users += [User(number, self._name, self._events) for number in range(len(self.users), clients)]
        self._events.clear()
        started, seen, memory = time.monotonic(), 0, []
        with ThreadPoolExecutor(clients) as threads:
            runs = [threads.submit(user.run, self._port, self._key, started + seconds) for user in self.users[:clients]]
            for row in range(1, rows + 1):
                time.sleep(max(started + seconds * row / rows - time.monotonic(), 0))
                fresh = self._events[seen:]
                seen += len(fresh)
                memory.append(megabytes(self._process))
                show(seconds * row / rows, seconds / rows, fresh, memory[-1])
        for run in runs:
            run.result()
        return Counter(event.outcome for event in self._events), memory


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", default="", help="a test server; without one, the index is embedded")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--overload-seconds", type=float, default=10, help="of the overload, and of the recovery")
    for option, default in {"--clients": 32, "--workers": 1, "--documents": 2000}.items():
        parser.add_argument(option, type=int, default=default)
    given = parser.parse_args()
    name, key, rng = f"soak-{secrets.token_hex(4)}", secrets.token_hex(16), random.Random("corpus")

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        place = (name, given.url or None, folder)
        with HybridIndex.create(*place) as index:
            stack.callback(HybridIndex.drop, *place)
            index.add(document(rng, str(number)) for number in range(given.documents))
        env = {**os.environ, "HYBRID_ES_WRITE_KEY": key, "HYBRID_ES_URL": given.url, "HYBRID_ES_DATA_DIR": folder}
        with serving(name, "--workers", given.workers, env=env) as (process, port):
            Client(port, key)("/health")  # answered once a worker has started
            soak, flood = Soak(name, port, key, psutil.Process(process.pid)), 4 * Limits.concurrency * given.workers
            steady, memory = soak.phase("Steady", given.clients, given.seconds, 20)
            overload, _ = soak.phase("Overload", flood, given.overload_seconds, 2)
            recovery, _ = soak.phase("Recovery", given.clients, given.overload_seconds, 2)
        with HybridIndex.open(*place) as index:
            status = index.status(verify=True)

    growth = median(memory[15:]) / median(memory[5:10]) - 1  # the first quarter warms up
    expected = given.documents + sum(len(user.stored) for user in soak.users)
    checks = {
        f"steady load, no error: {dict(steady)}": steady.keys() == {"ok"},
        f"memory, last quarter over second: {growth:+.1%}, of at most {MOST_GROWTH:.0%}": growth <= MOST_GROWTH,
        f"overload is shed, and the rest answered: {dict(overload)}": {"ok"} < overload.keys() <= {"ok", *SHED},
        f"recovery, no error: {dict(recovery)}": recovery.keys() == {"ok"},
        f"documents: {status.documents} of {expected}": status.documents == expected,
        f"differences between FAISS and the engine: {len(status.differences)}": not status.differences,
        f"exit status after SIGTERM: {process.returncode}": process.returncode == 0,
    }
    print("", *(f"{'ok  ' if passed else 'FAIL'} {check}" for check, passed in checks.items()), sep="\n")
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
