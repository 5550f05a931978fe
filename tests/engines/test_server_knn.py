"""The dense leg, served by the server's own kNN."""

import pytest

from hybrid_es import HybridIndex, InputError
from tests.support import E5, PETS, ids

LONG = {"id": "long", "text": "The committee met. " * 300 + "Penguins huddle on the ice. " * 20, "kind": "note"}


def test_it_gives_what_faiss_gives(create, server_url):
    documents = [*PETS, LONG, {"id": "blank", "text": ""}, *({"id": n, "text": f"cat {n}"} for n in range(300))]
    local, served = create(None, documents), create(server_url, documents, dense_home="server")
    for query, filter in (("kitten", None), ("antarctic birds", None), ("cat", {"terms": {"kind": ["tree", "note"]}})):
        ours, theirs = (index.search(query, legs=["dense"], filter=filter, size=3) for index in (local, served))
        assert {hit.id: hit.score for hit in theirs} == pytest.approx({hit.id: hit.score for hit in ours}, abs=1e-3)
    assert served.get(["long"]) == {"long": LONG}
    served.delete(["long"])
    assert "long" not in ids(served.search("antarctic birds", fusion="best", strict=True))


def test_a_searcher_can_hold_nothing_and_still_survives_a_change_of_model(create, server_url, name, tmp_path):
    index = create(server_url, PETS, dense_home="server")
    with HybridIndex.open(name, server_url, tmp_path / "bare", wait=False, follow=False) as bare:
        assert ids(bare.search("kitten", strict=True))[0] == "cat"
        assert set(bare.search("kitten", fusion="best").degraded) == {"feedback", "smoothing"}
        index.reindex(dense=E5)
        assert bare.search("kitten", strict=True).hits == index.search("kitten").hits
        assert bare.status().followed == 0


def test_the_embedded_engine_refuses_it(create):
    with pytest.raises(InputError, match="dense_home is fixed"):
        create(dense_home="server")
