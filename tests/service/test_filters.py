import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es import InputError
from hybrid_es.service.filters import check_allowed
from tests.service.support import hit_ids, refusal
from tests.support import PETS

HARMLESS = {"term": {"kind": "pet"}}
LOOK_UP = {"index": "other", "id": "1", "path": "kinds"}
REFUSED = [
    {"script": {"script": "true"}},
    {"script_score": {"query": HARMLESS, "script": {"source": "1"}}},
    {"function_score": {"script_score": {"script": "1"}}},
    {"terms_set": {"kind": {"terms": ["pet"], "minimum_should_match_script": {"source": "1"}}}},
    {"intervals": {"text": {"match": {"query": "cat", "filter": {"script": {"source": "true"}}}}}},
    {"terms": {"kind": LOOK_UP}},
    {"terms": {"boost": 1, "kind": [LOOK_UP]}},
    {"more_like_this": {"like": [{"_index": "other", "_id": "1"}]}},
    {"percolate": {"field": "query", **LOOK_UP}},
    {"geo_shape": {"place": {"indexed_shape": LOOK_UP}}},
    {"has_parent": {"parent_type": "shop", "query": HARMLESS}},
    {"wrapper": {"query": "e30="}},
    {"query_string": {"query": "*"}},
    {"regexp": {"kind": ".*"}},
    {"nested": {"path": "parts", "query": HARMLESS, "inner_hits": {"script_fields": {}}}},
    {"bool": {"mustNot": {"script": {"script": "true"}}}},
    {"match_all": {}, "script": {"script": "true"}},
]
WRAPPERS = [
    lambda inner: {"bool": {"must": inner}},
    lambda inner: {"bool": {"filter": [HARMLESS, inner]}},
    lambda inner: {"bool": {"should": [inner], "minimum_should_match": 1}},
    lambda inner: {"bool": {"must": HARMLESS, "must_not": inner}},
    lambda inner: {"constant_score": {"filter": inner}},
    lambda inner: {"nested": {"path": "parts", "query": inner}},
]


@given(st.sampled_from(REFUSED), st.lists(st.sampled_from(WRAPPERS), max_size=5))
def test_no_wrapping_hides_a_refused_clause_or_spoils_an_allowed_one(refused, wrappers):
    allowed = HARMLESS
    for wrap in wrappers:
        refused, allowed = wrap(refused), wrap(allowed)
    check_allowed(allowed)
    with pytest.raises(InputError):
        check_allowed(refused)


def test_the_check_stands_before_the_server_on_every_way_in(create, serve, http, server_url, name):
    http("PUT", f"/{name}-other/_doc/1?refresh=true", {"kinds": ["tree"]})
    index, look_up = create(server_url, PETS), {"terms": {"kind": {**LOOK_UP, "index": f"{name}-other"}}}
    assert [hit.id for hit in index.search("bark", filter=look_up)] == ["oak"]  # the server itself would run it
    client, search = serve(index), f"/indexes/{name}/search"
    for clause in (look_up, REFUSED[0]):
        for way in ({"filter": clause}, {"filter": [HARMLESS, clause]}, {"where": [json.dumps(clause)]}):
            assert "Over HTTP" in refusal(client.post(search, json={"query": "bark", **way}), 400)
            assert "Over HTTP" in refusal(client.post(f"{search}/batch", json={"queries": ["bark"], **way}), 400)
    phrase = {"match_phrase": {"text": "deeply furrowed"}}
    assert hit_ids(client.post(search, json={"query": "bark", "filter": phrase})) == ["oak"]


def test_a_field_may_be_named_like_a_refused_clause(create, serve, url, name):
    client = serve(create(url, [{**PETS[0], "script": "latin"}, PETS[1]]))
    body = {"query": "pets", "filter": {"terms": {"script": ["latin"]}}}
    assert hit_ids(client.post(f"/indexes/{name}/search", json=body)) == ["cat"]
