"""Random histories, checked at each step against a plain scan."""

import random

import numpy as np
import pytest

from hybrid_es import HybridIndex
from hybrid_es.vectors import segments
from tests.support import ids, verified

WORDS = ["heron", "violin", "tractor", "glacier", "pepper", "magnet", "harbor", "candle"]


def random_filter(rng):
    """A filter, and the same thing in Python."""
    n = rng.randrange(5)
    return rng.choice(
        [
            (None, lambda document: True),
            ({"term": {"n": n}}, lambda document: document["n"] == n),
            ({"range": {"n": {"gte": n}}}, lambda document: document["n"] >= n),
            ({"bool": {"must_not": {"terms": {"n": [n, 0]}}}}, lambda document: document["n"] not in (n, 0)),
        ]
    )


@pytest.mark.parametrize(("seed", "shards"), [(1, 1), (2, 3)])
def test_random_changes_match_a_plain_scan(
    create, url, name, tmp_path, dense_model, monkeypatch, request, seed, shards
):
    monkeypatch.setattr(segments, "PUBLISH_AT", 8)  # so that segments are published, merged and reclaimed
    rng, truth = random.Random(seed), {}
    index = create(url, shards=shards if url else 1, follow=seed == 2)
    http = url and request.getfixturevalue("http")

    def some_documents():
        chosen = (str(rng.randrange(40)) for _ in range(rng.randint(1, 6)))
        documents = [{"id": id, "text": " ".join(rng.sample(WORDS, 3)), "n": rng.randrange(5)} for id in chosen]
        truth.update((document["id"], document) for document in documents)
        return documents

    def some_ids():
        chosen = [str(rng.randrange(40)) for _ in range(rng.randint(1, 4))]
        for id in chosen:
            truth.pop(id, None)
        return chosen

    for step in range(60):
        action = rng.choice(["add", "add", "add", "delete", "elsewhere", "outside", "reopen"])
        if action == "add":
            index.add(some_documents())
        elif action == "delete":
            index.delete(some_ids())
        elif action == "reopen":
            index.close()
            index = HybridIndex.open(name, url, tmp_path, follow=seed == 2)
        elif action == "outside" and url:
            http.put(name, {document["id"]: document for document in some_documents()})
            http("POST", f"/{name}/_bulk?refresh=true", [{"delete": {"_id": id}} for id in some_ids()])
            index.sync()
        else:
            with HybridIndex.open(name, url, tmp_path / "elsewhere" if url else tmp_path) as other:
                other.add(some_documents())
                other.delete(some_ids())
            index.sync()

        word, (filter, matches) = rng.choice(WORDS), random_filter(rng)
        allowed = {id: document for id, document in truth.items() if matches(document)}
        lexical = index.search(word, legs=["bm25"], size=50, filter=filter)
        assert set(ids(lexical)) == {id for id, d in allowed.items() if word in d["text"]}, (step, action)
        query = dense_model.query(word)
        scan = {id: float(np.dot(dense_model.query(d["text"]), query)) for id, d in allowed.items()}
        hits = index.search(word, legs=["dense"], size=3, depth=3, filter=filter).hits
        assert [hit.score for hit in hits] == pytest.approx(sorted(scan.values())[::-1][:3], abs=2e-3), (step, action)
        assert all(hit.score == pytest.approx(scan[hit.id], abs=2e-3) and hit.document == truth[hit.id] for hit in hits)
    index.sync()
    assert verified(index) == len(truth)
    index.close()
