"""Hybrid search over an index that other programs write."""

import pytest

from hybrid_es import (
    HybridIndex,
    IndexExistsError,
    IndexNotFoundError,
    InputError,
    ReadOnlyError,
)
from hybrid_es.encoders.models import DenseModel
from tests.proxy import read_only, refusal
from tests.support import eventually, ids, verified

PRODUCTS = {
    "1": {"name": "Kettle", "description": "Boils water fast", "city": "New York", "stock": 3},
    "2": {"name": "Umbrella", "description": "Keeps rain off", "city": "York", "stock": 0},
    "3": {"name": "Lantern", "description": "Lights a tent", "city": "New York", "stock": 9},
}
READS = ("_search", "_msearch", "_mget", "_refresh")


@pytest.fixture
def attach(server_url, name, tmp_path, http, dense_model):
    handles = []

    def attach(name=name, url=server_url, data_dir=tmp_path, **options):
        options = {"text_fields": ["name^2", "description"], **options}
        handles.append(HybridIndex.attach(name, url, data_dir, **options))
        return handles[-1]

    yield attach
    for handle in handles:
        handle.close()


@pytest.fixture
def products(http, name):
    http("PUT", f"/{name}", {"settings": {"number_of_shards": 2}})
    http.put(name, PRODUCTS)


@pytest.fixture
def encoded(monkeypatch):
    """Every document text that reaches the model."""
    texts, real = [], DenseModel.documents
    monkeypatch.setattr(
        DenseModel, "documents", lambda m, given, w: (texts.extend(t for t, _ in given), real(m, given, w))[1]
    )
    return texts


def test_it_is_searched_and_never_written(products, attach, proxy, http, name, tmp_path):
    index = attach(url=proxy.url)
    hit = index.search("something to make tea").hits[0]
    assert (hit.id, hit.document) == ("1", PRODUCTS["1"])
    for write in (lambda: index.add([{"id": "4", "name": "x"}]), lambda: index.delete(["1"])):
        with pytest.raises(ReadOnlyError):
            write()
    assert not any("_refresh" in request.path for request in proxy.requests)
    index.save_recipe("best")
    index.reindex(embed_fields=["name"])
    assert index.search("Kettle", legs=["dense"]).hits[0].legs["dense"].score == pytest.approx(1, abs=0.01)
    index.close()
    HybridIndex.drop(name, proxy.url, tmp_path)
    with pytest.raises(IndexNotFoundError, match="attach"):
        HybridIndex.open(name, proxy.url, tmp_path)
    with pytest.raises(IndexNotFoundError):
        HybridIndex.drop(name, proxy.url, tmp_path)
    assert all(r.method == "GET" or r.path.split("?")[0].endswith(READS) for r in proxy.requests)
    assert http("GET", f"/{name}/_count")["count"] == 3


def test_outside_writes_are_followed_in_the_background(products, attach, http, name, encoded):
    index = attach()
    encoded.clear()
    http("POST", f"/{name}/_update/1", {"doc": {"stock": 4}})
    http("DELETE", f"/{name}/_doc/2")
    http("PUT", f"/{name}/_doc/4", {"name": "Violin", "description": "Four strings"})
    eventually(lambda: ids(index.search("a musical instrument", legs=["dense"]))[0] == "4")
    index.sync()
    assert (verified(index), encoded) == (3, ["Violin Four strings"])


def test_a_deleted_or_forbidden_document_never_shows_however_far_faiss_lags(products, attach, http, name):
    index = attach(follow=False)
    http("DELETE", f"/{name}/_doc/1")
    http("POST", f"/{name}/_update/3?refresh=true", {"doc": {"stock": 0}})
    http("POST", f"/{name}/_update/2?refresh=true", {"doc": {"stock": 5}})
    assert index.status().lag > 0
    assert index.status(verify=True).differences
    assert "1" not in ids(index.search("kettle"))
    assert ids(index.search("kettle", filter={"range": {"stock": {"gt": 0}}})) == ["2"]


def test_read_rights_are_enough(products, attach, proxy, http, name):
    proxy.rule = read_only
    index = attach(url=proxy.url)
    http.put(name, {"4": {"name": "Violin"}})
    index.sync()
    assert ids(index.search("fiddle", strict=True))[0] == "4"


def test_an_interrupted_attach_resumes(products, attach, encoded):
    def interrupt(done):
        raise KeyboardInterrupt

    index = attach(wait=False, follow=False, throttle=1)
    assert "catching up" in index.search("kettle").degraded["dense"]
    with pytest.raises(KeyboardInterrupt):
        index.sync(progress=interrupt)
    assert len(encoded) == 1
    assert verified(attach()) == len(encoded) == 3


def test_a_companion_lets_other_machines_reuse_encodings(products, attach, server_url, name, tmp_path, encoded, http):
    attach(companion=True).save_recipe("best")
    with HybridIndex.open(name, server_url, tmp_path / "another") as replica:
        assert verified(replica) == len(encoded) == 3
        assert replica.recipe.feedback
    HybridIndex.drop(name, server_url, tmp_path)
    assert list(http("GET", f"/*{name}*/_alias")) == [name]


def test_a_drop_during_encoding_leaves_no_companion(products, attach, server_url, name, tmp_path, http, monkeypatch):
    index, real = attach(companion=True, wait=False, follow=False), DenseModel.documents

    def documents(*arguments):
        HybridIndex.drop(name, server_url, tmp_path / "another")
        return real(*arguments)

    monkeypatch.setattr(DenseModel, "documents", documents)
    with pytest.raises(IndexNotFoundError, match="was dropped"):
        index.sync()
    assert list(http("GET", f"/*{name}*/_alias")) == [name]


def test_bad_or_conflicting_options_are_refused(products, attach, name):
    with pytest.raises(InputError, match=r"no field 'title'.*description"):
        attach(text_fields=["title"])
    with pytest.raises(IndexNotFoundError):
        attach(name + "-absent")
    attach()
    with pytest.raises(IndexExistsError, match="reindex"):
        attach(text_fields=["name"])


def test_the_shorthand_finds_the_exact_field_or_refuses(attach, http, name):
    text = {"type": "text"}
    fields = {"name": text, "description": text, "plain": text, "exact": {"type": "keyword"}}
    http("PUT", f"/{name}", {"mappings": {"properties": fields}})
    http.put(name, {id: {**p, "plain": p["city"], "exact": p["city"]} for id, p in PRODUCTS.items()})
    index = attach()
    for field in ("city", "exact"):
        assert sorted(ids(index.search("thing", filter=index.where(f"{field}=New York")))) == ["1", "3"]
    with pytest.raises(InputError, match="text field"):
        index.where("plain=New York")


def test_a_teams_own_query_takes_the_text_only_as_a_value(products, attach):
    text = {"query_string": {"query": "{{query}}", "fields": ["name"]}}
    index = attach(bm25_query={"bool": {"must": text, "filter": {"range": {"stock": {"gte": "{{least}}"}}}}})

    def found(query, least=0):
        return sorted(ids(index.search(query, legs=["bm25"], params={"least": least}, strict=True)))

    assert (found("kettle umbrella"), found("kettle umbrella", 1)) == (["1", "2"], ["1"])
    assert found('kettle AND ("') == ["1"]
    assert found("*") == found("description:rain") == found('"}}, {"match_all": {}}') == []
    with pytest.raises(InputError, match="least"):
        index.search("kettle")


def test_custom_routing_allows_one_id_twice(attach, http, name):
    http("PUT", f"/{name}", {"settings": {"number_of_shards": 4}, "mappings": {"_routing": {"required": True}}})
    http.put(name, {"1": PRODUCTS["1"]}, routing="a")
    http.put(name, {"1": PRODUCTS["2"]}, routing="b")
    index = attach()
    assert verified(index) == 2
    hits = index.search("kettle").hits
    assert [(hit.id, hit.routing, hit.document["name"]) for hit in hits] == [
        ("1", "a", "Kettle"),
        ("1", "b", "Umbrella"),
    ]
    assert [hit.document["name"] for hit in index.search("kettle", routing="b").hits] == ["Umbrella"]


def test_a_filtered_alias_over_several_indices_and_its_swap(attach, http, name, encoded):
    for suffix in "abc":
        http.put(f"{name}-{suffix}", PRODUCTS)

    def point(*suffixes):
        added = [{"add": {"index": f"{name}-{s}", "alias": name, "filter": {"term": {"stock": 3}}}} for s in suffixes]
        removed = [{"remove": {"index": f"{name}-a", "alias": name}}] * ("a" not in suffixes)
        http("POST", "/_aliases", {"actions": removed + added})

    point("a", "b")
    index = attach(follow=False)
    assert [(hit.id, hit.index[-1]) for hit in index.search("umbrella").hits] == [("1", "a"), ("1", "b")]
    point("c")
    assert ids(index.search("tea", legs=["dense"], filter={"exists": {"field": "name"}})) == ["1", "1"]
    index.sync()
    assert [hit.index[-1] for hit in index.search("umbrella").hits] == ["b", "c"]
    assert (verified(index), len(encoded)) == (2, 1)


def test_a_recreated_index_is_compared_in_full(products, attach, http, name):
    index = attach(follow=False)
    http("DELETE", f"/{name}")
    http("PUT", f"/{name}", {"settings": {"number_of_shards": 2}})
    http.put(name, {"1": PRODUCTS["3"], "2": PRODUCTS["1"], "3": PRODUCTS["2"]})
    index.sync()
    assert (verified(index), ids(index.search("make tea", legs=["dense"]))[0]) == (3, "2")


def test_nested_documents(attach, http, name):
    http("PUT", f"/{name}", {"mappings": {"properties": {"reviews": {"type": "nested"}}}})
    reviews = {
        "1": [{"body": "It whistles", "stars": 5}, {"body": "Leaks", "stars": 1}],
        "2": [{"body": "Dry", "stars": 3}],
    }
    http.put(name, {id: {**PRODUCTS[id], "reviews": some} for id, some in reviews.items()})
    index = attach(text_fields=["name", "reviews.body"])
    assert verified(index) == 2
    assert set(index.search("whistles").hits[0].legs) == {"bm25", "dense"}
    assert ids(index.search("umbrella", filter=index.where("reviews.stars>4"))) == ["1"]


def test_a_handle_that_cannot_follow_says_so(products, attach, proxy):
    index = attach(url=proxy.url)
    proxy.rule = lambda request, forward: refusal(500, "broken") if "_msearch" in request.path else None
    assert "injected broken" in eventually(lambda: index.search("kettle").degraded)["dense"]
    proxy.rule = lambda request, forward: None
    eventually(lambda: not index.search("kettle").degraded)


def test_an_outside_update_to_an_index_of_ours_is_repaired(create, server_url, http, name, tmp_path, encoded):
    index = create(server_url, [{"id": "a", "text": "a kettle"}], follow=False)
    http("POST", f"/{name}/_update/a", {"doc": {"text": "a violin"}})
    http("PUT", f"/{name}/_doc/b", {"text": "a lantern"})
    assert index.sync().encoded == 2
    index.sync()
    with HybridIndex.open(name, server_url, tmp_path / "replica") as replica:
        assert ids(replica.search("violin")) == ["a", "b"]
        assert (verified(replica), len(encoded)) == (2, 3)
