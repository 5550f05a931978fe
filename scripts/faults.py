"""Kills, restarts, starves and garbles, then checks that nothing was lost. Usage, as root: scripts/faults.py

It starts its own two OpenSearch nodes on loopback, and mounts a small tmpfs for the full disk. After each fault:
every acknowledged write is there, no deleted document shows, and FAISS equals the engine.
"""

import argparse
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from hybrid_es import HybridError, HybridIndex
from hybrid_es.vectors import segments

NAME = "faults"
rng = random.Random(0)


def child(role, url, folder, me):
    """A writer says what it is about to do, and then that it was acknowledged. A follower only searches."""
    segments.PUBLISH_AT = 32  # so that kills also land in the middle of publishing
    index, rng = HybridIndex.open(NAME, url or None, folder), random.Random(me)
    print("[]", flush=True)
    for step in itertools.count():
        ids = [f"{me}-{n}" for n in rng.sample(range(40), 8)]
        text = None if rng.random() < 0.25 else f"heron {me} version {step}"
        try:
            if role == "follower":
                index.search("heron")
                time.sleep(0.05)
                continue
            print(json.dumps(["trying", ids, text]), flush=True)
            index.add([{"id": id, "text": text} for id in ids]) if text else index.delete(ids)
            print(json.dumps(["acknowledged", ids, text]), flush=True)
        except HybridError as error:
            print(json.dumps(["refused", [], str(error)]), flush=True)
            time.sleep(0.1)


class Trial:
    """`possible` holds the texts that each document may have, with None for deleted."""

    def __init__(self, url, folder):
        self.url, self.folder, self.possible, self.running = url, folder, {}, []
        self.acknowledged, self.refusals, self._numbers = 0, [], itertools.count()
        HybridIndex.create(NAME, url, folder, shards=2 if url else 1).close()

    def start(self, role):
        command = [
            sys.executable,
            __file__,
            "--child",
            role,
            self.url or "",
            str(self.folder),
            str(next(self._numbers)),
        ]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        process.stdout.readline()
        reader = threading.Thread(target=self._read, args=(process,))
        reader.start()
        self.running.append((role, process, reader))

    def _read(self, process):
        for event, ids, text in (json.loads(line) for line in process.stdout if line.endswith(b"\n")):
            self.acknowledged += event == "acknowledged"
            self.refusals += [text] * (event == "refused")
            for id in ids:
                self.possible[id] = {text} | (self.possible.get(id, {None}) if event == "trying" else set())

    def kill(self, number=0):
        role, process, reader = self.running.pop(number)
        died = process.poll()
        process.kill()
        process.wait()
        reader.join()
        assert died is None, f"a {role} died by itself"
        return role

    def wait_for_writes(self, count=10):
        goal, end = self.acknowledged + count, time.monotonic() + 180
        while self.acknowledged < goal:
            assert time.monotonic() < end, f"writes never resumed: {self.refusals[-1:]}"
            time.sleep(0.05)

    def __enter__(self):
        for role in ("writer", "writer", "follower"):
            self.start(role)
        self.wait_for_writes()
        return self

    def __exit__(self, *exception):
        while self.running:
            self.kill()

    def check(self, fault):
        with HybridIndex.open(NAME, self.url, self.folder) as index:
            time.sleep(1)  # a request from a killed writer may still be landing
            index.sync()
            stored = {id: document["text"] for id, document in index.export()}
            wrong = [id for id in stored | self.possible if stored.get(id) not in self.possible.get(id, ())]
            assert not wrong, f"{fault}: lost or wrong: {wrong[:5]}"
            assert {hit.id for hit in index.search("heron", legs=["dense"], size=10_000, strict=True)} == set(stored)
            assert index.status(verify=True).differences == []
        counts = f"{self.acknowledged:,} acknowledged writes so far, {len(self.refusals)} refused"
        print(
            f"{'server' if self.url else 'embedded'}, {fault}: held ({len(stored):,} documents, {counts})", flush=True
        )


def kills(trial, count):
    with trial:
        for _ in range(count):
            time.sleep(rng.uniform(0, 0.3))
            trial.start(trial.kill(rng.randrange(3)))
    trial.check(f"{count} kills")


def full_disk(trial):
    ballast = trial.folder / "ballast"
    with trial:
        before, end = len(trial.refusals), time.monotonic() + 60
        while len(trial.refusals) < before + 5:
            assert time.monotonic() < end, "no write met the full disk"
            with suppress(OSError), ballast.open("ab", buffering=0) as file:
                while file.write(bytes(1 << 16)):
                    pass
        ballast.unlink()
        trial.wait_for_writes()
    trial.check("full disk")


def garbled(trial):
    for pattern in ("*.faiss", "*.npy", "*.sqlite"):
        for path in (trial.folder / "vectors").rglob(pattern):
            with path.open("r+b") as file:
                file.seek(path.stat().st_size // 3)
                file.write(rng.randbytes(path.stat().st_size // 3))
        trial.check(f"garbled {pattern}")


def restored(cluster, folder):
    """Two snapshots of one index are restored in turn, with a write between that takes the second's number."""
    name = "restored"
    with HybridIndex.create(name, cluster.url, folder) as index:
        concrete = f"{name}.{index.settings.generation}"

    def ask(path, **body):
        httpx.post(f"http://127.0.0.1:{cluster.ports[0]}/{path}", json=body or None, timeout=120).raise_for_status()

    def add(id):
        with HybridIndex.open(name, cluster.url, folder, follow=False) as index:
            index.add([{"id": id, "text": f"heron {id}"}])

    def restore(snapshot):
        ask(f"{concrete}/_close")
        ask(f"_snapshot/backups/{snapshot}/_restore?wait_for_completion=true", indices=concrete)

    ask("_snapshot/backups", type="fs", settings={"location": str(cluster.backups)})
    for id in ("first", "second"):
        add(id)
        ask(f"_snapshot/backups/{id}?wait_for_completion=true", indices=concrete)
    restore("first")
    add("other")
    restore("second")
    with HybridIndex.open(name, cluster.url, folder) as index:
        assert {hit.id for hit in index.search("heron", legs=["dense"], strict=True)} == {"first", "second"}
        assert index.status(verify=True).differences == []
    print("server, snapshots restored: held", flush=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    """Node 0 alone manages the cluster, so it outlives node 1."""

    def __init__(self, folder, version):
        self.folder, self.version, self.nodes = folder, version, {}
        self.ports, self.transport = [free_port(), free_port()], free_port()
        self.url = ",".join(f"http://127.0.0.1:{port}" for port in self.ports)
        self.backups = folder / "n0" / "backups"

    def start(self, *numbers):
        for n in numbers:
            own = ["node.roles=data", "transport.port=0"] if n else [f"transport.port={self.transport}"]
            shared = [f"discovery.seed_hosts=127.0.0.1:{self.transport}", "cluster.initial_cluster_manager_nodes=n0"]
            command = [
                Path(__file__).with_name("local-server"),
                self.version,
                str(self.ports[n]),
                self.folder / f"n{n}",
            ]
            command += [f"-E{setting}" for setting in (f"node.name=n{n}", f"path.repo={self.backups}", *own, *shared)]
            environment = os.environ | {"OPENSEARCH_JAVA_OPTS": "-Xms768m -Xmx768m"}
            self.nodes[n] = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT, env=environment
            )
        self.wait()

    def wait(self):
        for _ in range(240):
            with suppress(httpx.HTTPError):
                health = httpx.get(f"http://127.0.0.1:{self.ports[0]}/_cluster/health").json()
                if (health.get("number_of_nodes"), health.get("status")) == (2, "green"):
                    return
            time.sleep(1)
        sys.exit("The cluster did not come up.")

    def kill(self, *numbers):
        for node in [self.nodes.pop(n) for n in numbers or list(self.nodes)]:
            node.kill()
            node.wait()


def main(kill_count, version):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the nodes stop and the tmpfs is unmounted
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        folder.chmod(0o755)
        (disk := folder / "disk").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", disk])
        cluster = Cluster(folder, version)
        stack.callback(cluster.kill)
        for url in (None, cluster.url):
            if url:
                cluster.start(0, 1)
            trial = Trial(url, disk / ("server" if url else "embedded"))
            kills(trial, kill_count)
            full_disk(trial)
            garbled(trial)
        cluster.wait()
        with trial:
            cluster.kill(1)
            trial.wait_for_writes()
        trial.check("one node of two lost")
        cluster.start(1)
        with trial:
            cluster.kill()
            cluster.start(0, 1)
            trial.wait_for_writes()
        trial.check("server killed and restarted")
        restored(cluster, trial.folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="on each engine")
    parser.add_argument("--version", default="3.5.0", help="of OpenSearch")
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    child(*arguments.child) if arguments.child else main(arguments.kills, arguments.version)
