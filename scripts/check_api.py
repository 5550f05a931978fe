"""Checks each request that we send, and each reply field that we read, against the makers' API specifications.

Usage: python scripts/check_api.py URL     (any Elasticsearch or OpenSearch server; it also needs npm)

The product is taken through every operation on that server, in indices of its own, and the traffic is recorded.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from api_check.dialects import spelled_for
from api_check.elastic import ElasticSpec
from api_check.opensearch import OpenSearchSpec
from api_check.recording import ANYTHING, Read, Recording, Sent
from api_check.tour import tour

PACKAGES = {
    "elasticsearch-8": "@elastic/request-converter@8.19.1",
    "elasticsearch-9": "@elastic/request-converter@9.5.0",
    "opensearch-3": "@opensearch-project/opensearch@3.9.0",
    "typescript": "typescript@5.9.3",
}

# Every specification must object to each of these, or its silence about the rest would mean nothing.
PLANTED: list[Sent | Read] = [
    Sent("POST", "/a/_search", {"allow_partial_result": False}, {}),
    Sent("POST", "/a/_search", {}, {"size": "ten"}),
    Sent("POST", "/a/_search", {}, {"query": {"bool": {"filter": [{"multi_match": {"query": "a", "tie": 1}}]}}}),
    Sent("POST", "/a/_bulk", {}, [{"index": {"_id": "a", "_routing": "b"}}]),
    Sent("POST", "/a/_msearch", {}, [{"preferred": "_shards:0"}, {}]),
    Sent("PUT", "/a", {}, {"mappings": {"properties": {"a": {"type": "keyword", "ignore_over": 1}}}}),
    Read("POST", "/a/_search", ("hits", "hits", 0, "_sequence"), ANYTHING),
    Read("POST", "/a/_bulk", ("items", 0, "index", "state"), ANYTHING),
]


def unpack(folder: Path) -> None:
    """The packages are only unpacked: none of their install scripts runs."""
    packed = subprocess.run(
        ["npm", "pack", "--loglevel=error", *PACKAGES.values()], cwd=folder, check=True, stdout=subprocess.PIPE
    )
    for name, archive in zip(PACKAGES, packed.stdout.decode().split(), strict=True):
        (folder / name).mkdir()
        subprocess.run(["tar", "-xzf", archive, "-C", name, "--strip-components=1"], cwd=folder, check=True)


def show_use(recording: Recording, spec: ElasticSpec, name: str) -> None:
    """What docs/servers.md derives its privileges from."""
    for mode, routes in recording.routes.items():
        apis = defaultdict(set)
        for method, path in routes:
            target = re.sub(r"\.[0-9a-f]{12}$", ".GENERATION", path.split("/")[1].replace(name, "NAME"))
            apis[target if "NAME" in target else "the cluster"].add(spec.api(method, path))
        print(f"{mode}:")
        for target, used in sorted(apis.items()):
            print(f"    {target}: {', '.join(sorted(used))}")


def main(url: str) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folder, recording = Path(temporary), Recording()
        unpack(folder)
        with recording.installed():
            name = tour(url, folder / "data", recording)
        eight, nine = (ElasticSpec(folder / f"elasticsearch-{major}" / "dist" / "schema.json") for major in (8, 9))
        opensearch = OpenSearchSpec(folder, nine.api)
        show_use(recording, nine, name)

        seen = [*recording.sent.values(), *recording.reads.values()]
        faults = [f"The tour never reaches {function}, which sends a request." for function in recording.unreached()]
        for title, spec in {"Elasticsearch 8": eight, "Elasticsearch 9": nine, "OpenSearch": opensearch}.items():
            items = spelled_for(spec is opensearch, seen) + PLANTED
            for item, objection in zip(items, spec.objections(items), strict=True):
                if item in PLANTED and not objection:
                    faults.append(f"{title} let a planted fault pass: {item}")
                elif objection and item not in PLANTED:
                    faults.append(f"{title}: {objection:.400}\n    in {item!r:.400}")
    print(*faults, sep="\n", end="\n" if faults else "")
    print(f"{len(recording.sent)} requests and {len(recording.reads)} reply fields checked: {len(faults)} faults.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
