"""No request, well formed or not, gets a server error."""

import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.service.support import WRITE, bearer
from tests.support import PETS

CHECKS = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
UNSHRUNK = [Phase.generate]


def test_schemathesis_finds_no_server_error(create, serve, url, name):
    client = serve(create(url, PETS))
    schema = schemathesis.openapi.from_url(str(client.base_url.join("/openapi.json")))
    succeeded = set()

    def check(case):
        if "name" in case.path_parameters:  # or every request would end at 404
            case.path_parameters["name"] = name
        reply = case.call(headers=bearer(WRITE))
        case.validate_response(reply, checks=CHECKS)
        if reply.status_code == 200:
            succeeded.add(case.operation.path.rpartition("/")[2])

    for operation in (found.ok() for found in schema.get_all_operations()):
        for mode in schemathesis.GenerationMode if operation.method == "post" else ["positive"]:
            cases = operation.as_strategy(generation_mode=schemathesis.GenerationMode(mode))
            settings(max_examples=15, phases=UNSHRUNK)(given(cases)(check))()
    assert succeeded >= {"search", "batch", "documents", "delete", "status", "metrics"}


# The schema says only "object" of filters, recipes and documents, so these are drawn with their real words.
FIELDS = st.sampled_from(["kind", "year", "text", "id", "_id", "_seq_no", "_index", "hybrid_es", "a.b", "", "*", "."])
SCALARS = st.sampled_from([None, True, 0, -1, 2, 0.5, 1e308, 2**63, "", "pet", "\0", "2020-01-01", "now-1d", "1e999"])
WORDS = st.sampled_from(["value", "values", "field", "gte", "lt", "query", "boost", "path", "minimum_should_match"])
VALUES = st.recursive(
    SCALARS | FIELDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS | FIELDS, inner, min_size=1, max_size=2),
    max_leaves=4,
)


def one_of_each(names, values):
    return st.dictionaries(st.sampled_from(names) if isinstance(names, list) else names, values, min_size=1, max_size=1)


LEAVES = ["term", "terms", "range", "exists", "prefix", "ids", "match", "match_all", "geo_distance", "nested", "bool"]
FILTERS = st.recursive(
    one_of_each(LEAVES, one_of_each(FIELDS | WORDS, VALUES)),
    lambda inner: one_of_each(["bool"], one_of_each(["must", "should", "must_not"], inner)),
    max_leaves=2,
)
PARTS = one_of_each(["bm25", "dense", "documents", "terms", "lexical", "top", "neighbours", "weight"], SCALARS)
RECIPES = st.dictionaries(
    st.sampled_from(["method", "k", "weights", "norm", "feedback", "smoothing", "identifiers", "depth"]),
    st.sampled_from(["weighted", "z-score"]) | PARTS | VALUES,
    max_size=2,
)
OPTIONS = (
    one_of_each(["filter"], FILTERS)
    | one_of_each(["fusion"], RECIPES)
    | one_of_each(["facets", "fields", "routing", "exclude"], st.lists(FIELDS, max_size=2))
    | one_of_each(["collapse"], FIELDS)
    | one_of_each(["where"], st.tuples(st.builds("{}{}{}".format, FIELDS, st.sampled_from(["=", ">", "!="]), SCALARS)))
)


def test_odd_filters_recipes_and_documents_get_no_server_error(create, serve, url, name):
    client, statuses = serve(create(url, PETS)), set()

    @settings(max_examples=8, phases=UNSHRUNK)
    @given(st.lists(st.dictionaries(FIELDS, VALUES, max_size=2), min_size=5, max_size=5))
    def add(extras):
        documents = [{"id": number, "text": "A cat.", **extra} for number, extra in enumerate(extras)]
        reply = client.post(f"/indexes/{name}/documents", json={"documents": documents})
        assert reply.status_code in (200, 422), reply.text

    @settings(max_examples=150, phases=UNSHRUNK)
    @given(OPTIONS)
    def search(options):
        reply = client.post(f"/indexes/{name}/search", json={"query": "a cat", "highlight": True, **options})
        assert reply.status_code in (200, 400), reply.text
        statuses.add(reply.status_code)

    add()
    search()
    assert statuses == {200, 400}
