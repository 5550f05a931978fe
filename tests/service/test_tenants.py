import pytest

from hybrid_es import EngineError
from hybrid_es.index.retrieval import Retrieval
from tests.service.support import READ, WRITE, bearer, hit_ids, refusal
from tests.support import PETS

OURS = [{**pet, "tenant": "a"} for pet in PETS[:2]]
THEIRS = [
    {"id": f"zebra-{n}", "title": "Zebra", "text": f"A zebra cat purrs, KX-4417 {n}.", "kind": "zebra", "tenant": "b"}
    for n in range(3)
]
TENANTS = [
    {"key": WRITE, "access": "write", "filter": {"term": {"tenant": "a"}}},
    {"key": READ, "filter": {"term": {"tenant": "b"}}},
]


@pytest.fixture
def index(create, url):
    return create(url, OURS + THEIRS)


@pytest.fixture
def client(index, serve):
    """It holds tenant a's key."""
    client = serve(index, keys=TENANTS)
    client.base_url = client.base_url.join(f"/indexes/{index.name}")
    return client


def test_no_search_widens_a_key(client):
    query = "a cat purrs KX-4417"
    assert sorted(hit_ids(client.post("search", json={"query": query}, headers=bearer(READ)))) == [
        theirs["id"] for theirs in THEIRS
    ]
    b, both = {"term": {"tenant": "b"}}, ["cat", "dog"]
    for options, expected in [
        ({}, both),
        ({"legs": ["bm25"]}, ["cat"]),
        ({"legs": ["dense"]}, both),
        ({"fusion": "best", "rerank": 5}, both),
        ({"facets": ["kind", "tenant", "id"], "highlight": True, "passages": 10, "fields": ["*"]}, both),
        ({"collapse": "tenant"}, ["cat"]),
        ({"filter": {"match_all": {}}}, both),
        ({"filter": {"bool": {"should": [b, {"match_all": {}}], "minimum_should_match": 0}}}, both),
        ({"filter": b}, []),
        ({"filter": {"bool": {"must_not": {"term": {"tenant": "a"}}}}}, []),
        ({"filter": {"ids": {"values": ["zebra-0"]}}}, []),
        ({"where": ["tenant=b"]}, []),
    ]:
        one = client.post("search", json={"query": query, **options})
        many = client.post("search/batch", json={"queries": [query, query], **options})
        assert sorted(hit_ids(one)) == expected, options
        assert [result["hits"] for result in many.json()["results"]] == 2 * [one.json()["hits"]]
        assert "zebra" not in (one.text + many.text).lower()


def test_no_other_route_shows_another_tenant(client, index):
    assert client.get("documents/cat").json()["document"] == OURS[0]
    assert refusal(client.get("documents/zebra-0"), 404) == refusal(client.get("documents/absent"), 404)
    assert client.get("status").json() == {"name": index.name, "documents": 2}
    assert "no filter" in refusal(client.get(client.base_url.join("/metrics")), 403)
    copy = {**THEIRS[0], "id": "copy", "tenant": "a"}
    assert client.post("documents", json={"documents": [copy]}).json() == {"added": 1, "unchanged": 0, "failed": 0}


def test_a_tenant_cannot_overwrite_delete_or_plant(client, index):
    before = dict(index.export())
    attempts = [
        {"id": "zebra-0", "text": "mine now"},
        {"id": "zebra-1", "text": "mine now", "tenant": "a"},
        THEIRS[2],
        {"id": "planted", "text": "for them", "tenant": "b"},
        {"id": "shared", "text": "for both", "tenant": ["a", "b"]},
        {"id": "cat", "text": "given away", "tenant": "b"},
    ]
    reply = client.post("documents", json={"documents": attempts})
    assert f"{len(attempts)} failed and 0 were stored" in refusal(reply, 422)
    assert client.post("delete", json={"ids": [theirs["id"] for theirs in THEIRS]}).json() == {"deleted": 0}
    assert dict(index.export()) == before


def test_a_tenant_writes_and_deletes_its_own(client, index):
    assert client.post("documents", json={"documents": [{"id": "owl", "text": "An owl."}]}).json()["added"] == 1
    assert client.post("delete", json={"ids": ["cat", "zebra-0"]}).json() == {"deleted": 1}
    assert index.get(["owl", "cat", "zebra-0"]) == {
        "owl": {"id": "owl", "text": "An owl.", "tenant": "a"},
        "zebra-0": THEIRS[0],
    }


def test_a_tenant_is_not_told_the_cause_of_a_failure(create, serve, name, monkeypatch, caplog):
    client, run_leg = serve(create(None, OURS + THEIRS), keys=TENANTS), Retrieval._leg

    def failing(retrieval, leg, query):
        if leg == "dense":
            raise EngineError("zebra-0 is damaged")
        return run_leg(retrieval, leg, query)

    monkeypatch.setattr(Retrieval, "_leg", failing)
    degraded = client.post(f"/indexes/{name}/search", json={"query": "cat"})
    failed = client.post(f"/indexes/{name}/search", json={"query": "cat", "legs": ["dense"]})
    assert (hit_ids(degraded), list(degraded.json()["degraded"])) == (["cat"], ["dense"])
    assert "zebra" not in degraded.text + refusal(failed, 503)
    assert "zebra-0 is damaged" in caplog.text
