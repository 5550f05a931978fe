"""One filter on every leg, and scoped handles, on both engines."""

import pytest

from hybrid_es import AddError, InputError, ReadOnlyError
from tests.support import PETS, ids

THINGS = [
    {"id": "a", "text": "x", "city": "New York", "price": 10, "day": "2024-01-31", "tags": ["p", "q"], "ok": True},
    {"id": "b", "text": "x", "city": "York", "price": 10.75, "day": "2024-02-01T10:00:00Z", "tags": ["q"], "ok": False},
    {
        "id": "c",
        "text": "x",
        "city": "new york",
        "price": -3,
        "day": "2023-12-31 08:30:00",
        "box": {"size": 9007199254740993},
    },
    {"id": "d", "text": "x", "city": None, "tags": [], "box": {"size": 9007199254740992}},
]
CASES = [
    ({"term": {"city": "New York"}}, "a"),
    ({"term": {"city": {"value": "York"}}}, "b"),
    ({"term": {"price": 10.75}}, "b"),
    ({"term": {"price": 10}}, "a"),
    ({"term": {"ok": False}}, "b"),
    ({"term": {"box.size": 9007199254740993}}, "c"),
    ({"term": {"nowhere": 1}}, ""),
    ({"terms": {"tags": ["p", "z"]}}, "a"),
    ({"terms": {"tags": []}}, ""),
    ({"ids": {"values": []}}, ""),
    ({"ids": {"values": ["d", "z"]}}, "d"),
    ({"range": {"price": {"gt": 10}}}, "b"),
    ({"range": {"price": {"gte": -3, "lt": 10.5}}}, "ac"),
    ({"range": {"day": {"gte": "2024-01-01", "lte": "2024-02-01"}}}, "ab"),
    ({"range": {"day": {"gt": "2024-01-31"}}}, "b"),
    ({"range": {"day": {"lt": "now-1d"}}}, "abc"),
    ({"exists": {"field": "city"}}, "abc"),
    ({"exists": {"field": "tags"}}, "ab"),
    ({"exists": {"field": "box"}}, "cd"),
    ({"prefix": {"city": "New"}}, "a"),
    ({"bool": {"must_not": {"term": {"tags": "q"}}}}, "cd"),
    ({"bool": {"should": [{"term": {"ok": True}}, {"term": {"price": -3}}]}}, "ac"),
    ({"bool": {"filter": {"term": {"tags": "q"}}, "should": {"term": {"ok": True}}}}, "ab"),
    ({"bool": {"should": [{"term": {"tags": "p"}}, {"term": {"tags": "q"}}], "minimum_should_match": 2}}, "a"),
    ([{"term": {"tags": "q"}}, {"term": {"ok": True}}], "a"),
]


def test_both_engines_agree_on_what_a_filter_means(create, url):
    index = create(url, THINGS)
    for filter, expected in CASES:
        for leg in ("bm25", "dense"):
            assert "".join(ids(index.search("x", filter=filter, legs=[leg]))) == expected, (filter, leg)


def test_the_shorthand_is_exact_or_refused(create, url):
    index = create(url, THINGS)
    typed = {"city=New York": "a", "price>10": "b", "price=10": "a", "ok=true": "a", "tags!=q": "cd", "_id=c": "c"}
    for condition, expected in (typed | {"day >= 2024-02-01": "b", '{"term": {"ok": false}}': "b"}).items():
        assert "".join(ids(index.search("x", filter=index.where(condition)))) == expected, condition
    for condition, cause in {"text=x": "text field", "town=York": "town", "city": "looks like", "{": "JSON"}.items():
        with pytest.raises(InputError, match=cause):
            index.where(condition)


@pytest.mark.parametrize("shards", [1, 3])
def test_matches_outside_the_unfiltered_top_are_found(create, url, shards):
    cats = [{"id": f"c{n}", "text": f"cat number {n}", "n": n % 4} for n in range(400)]
    far = [{"id": f"f{n}", "text": f"annual tax return {n}, with one cat", "n": 9} for n in range(3)]
    index = create(url, cats + far, shards=shards if url else 1)
    assert not {"f0", "f1", "f2"} & set(ids(index.search("cat", size=100)))
    hits = index.search("cat", filter={"term": {"n": 9}}).hits
    assert {hit.id: set(hit.legs) for hit in hits} == {id: {"bm25", "dense"} for id in ("f0", "f1", "f2")}
    everything = index.search("cat", legs=["dense"], size=403).hits
    wide = index.search("cat", legs=["dense"], depth=10, filter={"range": {"n": {"gt": 0}}})
    assert ids(wide) == [hit.id for hit in everything if hit.document["n"] > 0][:10]


def test_a_filter_seen_before_keeps_up_with_changes(create, url):
    index, pets = create(url, PETS, follow=False), {"term": {"kind": "pet"}}
    for change, expected in [
        ([], ["cat", "dog"]),
        ([{**PETS[2], "kind": "pet"}], ["cat", "dog", "oak"]),
        ([{**PETS[0], "kind": "stray"}, {"id": "eel", "text": "eel", "kind": "pet"}], ["dog", "eel", "oak"]),
    ]:
        index.add(change)
        assert sorted(ids(index.search("cat", legs=["dense"], filter=pets, depth=3))) == expected


def test_a_filter_that_looks_elsewhere_is_asked_afresh(create, server_url, http, name):
    index = create(server_url, PETS, follow=False)
    look_up = {"terms": {"kind": {"index": f"{name}-rights", "id": "me", "path": "kinds"}}}
    for kind, expected in (("tree", ["oak"]), ("money", ["tax"])):
        http.put(f"{name}-rights", {"me": {"kinds": [kind]}})
        assert ids(index.search("cat", legs=["dense"], filter=look_up)) == expected


def test_a_filter_that_the_engine_cannot_run_is_an_error(create, url):
    with pytest.raises(InputError, match="geo_nonsense"):
        create(url, PETS).search("cat", filter={"geo_nonsense": {"place": 1}})


def test_an_outsized_filter_is_refused(create):
    deep = {"term": {"a": 1}}
    for _ in range(100):
        deep = {"bool": {"must": deep}}
    index = create()
    for filter, cause in ((deep, "nested more"), ({"terms": {"a": ["x" * 100] * 50_000}}, "larger than")):
        with pytest.raises(InputError, match=cause):
            index.search("cat", filter=filter)


@pytest.fixture
def tenants(create, url):
    mine = [{"id": "m1", "text": "pump seal", "tenant": "a", "kind": "open"}]
    theirs = [{"id": "t1", "text": "pump XK-4471 zebra", "tenant": "b", "kind": "secret"}]
    index = create(url, [*mine, *theirs, {"id": "m2", "text": "zebra", "tenant": "a", "kind": "open"}])
    return index, index.scoped({"term": {"tenant": "a"}})


def test_a_scoped_handle_sees_nothing_of_another_tenant(tenants):
    _, mine = tenants
    widening = {"bool": {"should": [{"term": {"tenant": "b"}}, {"match_all": {}}]}}
    for options in ({}, {"filter": widening}, {"fusion": "best"}, {"collapse": "kind"}):
        result = mine.search("pump XK-4471", facets=["kind"], passages=5, **options)
        assert {hit.id for hit in result.hits} | {passage.id for passage in result.passages} <= {"m1", "m2"}
        assert [value for value, _ in result.facets["kind"]] == ["open"]
    assert ids(mine.search("pump", fusion="best", legs=["bm25"])) == ["m1"]  # "zebra" was not fed back
    assert (len(mine), mine.get(["t1"]), set(dict(mine.export()))) == (2, {}, {"m1", "m2"})
    assert mine.scoped({"term": {"tenant": "b"}}).search("pump").hits == []


def test_a_scoped_handle_changes_nothing_of_another_tenant(tenants):
    index, mine = tenants
    before = index.get(["t1"])
    assert mine.delete(["t1", "m2"]) == 1
    with pytest.raises(AddError) as raised:
        mine.add([{"id": "t1", "text": "stolen"}, {"id": "x", "text": "t", "tenant": "b"}, {"id": "m3", "text": "new"}])
    assert [failure.id for failure in raised.value.failures] == ["t1", "x"]
    assert index.get(["t1", "x", "m3"]) == before | {"m3": {"id": "m3", "text": "new", "tenant": "a"}}
    for call in (mine.reindex, mine.status, lambda: mine.save_recipe("best")):
        with pytest.raises(ReadOnlyError):
            call()
    with pytest.raises(ReadOnlyError, match="term and terms"):
        index.scoped({"range": {"year": {"gt": 1}}}).delete(["t1"])
