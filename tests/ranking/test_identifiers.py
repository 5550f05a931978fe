import random

import pytest

from hybrid_es import RRF, HybridIndex
from hybrid_es.ranking.identifiers import find, holds
from tests.catalogue import catalogue, part_queries
from tests.support import ids


@pytest.mark.parametrize(
    ("query", "tokens"),
    [
        ("seal for (XK-4471/b)?", ["XK-4471/b"]),
        ('"ERR_CONN_RESET", again.', ["ERR_CONN_RESET"]),
        ("mail jo@example.org or ping 10.0.0.12.", ["jo@example.org", "10.0.0.12"]),
        ("sku:AB-12", ["AB-12"]),
        ("error 0x80070057", ["0x80070057"]),
        ("what happened in 2019 to the 10mg dose of a well-known drug", []),
    ],
)
def test_finding_identifiers(query, tokens):
    assert find(query) == tokens


def test_holding_means_the_whole_token_in_any_case():
    assert all(holds(text, "AB-12") for text in ("ab-12", "(AB-12).", "AB-123, AB-12", "型号AB-12的"))
    assert not any(holds(text, "AB-12") for text in ("AB-123", "AB-12-X", "X-AB-12", "AB 12", "AB-12.5"))


def test_part_numbers_come_first_among_look_alikes(create, url):
    products = catalogue(400, random.Random(0))
    index, queries = create(url, products), part_queries(products, 100, random.Random(1))
    results = index.search_many(list(queries))
    assert [result.hits[0].id for result in results] == list(queries.values())
    assert all("it holds" in result.hits[0].raised for result in results)
    plain = index.search_many(list(queries), fusion=RRF())
    assert not any(hit.raised for result in plain for hit in result.hits)
    assert [result.hits[0].id for result in plain] != list(queries.values())


def test_part_numbers_come_first_on_an_attached_index_whatever_its_analyser(server_url, http, name, tmp_path):
    products = catalogue(200, random.Random(0))
    http("PUT", f"/{name}", {"mappings": {"properties": {"title": {"type": "text", "analyzer": "whitespace"}}}})
    http.put(name, {product["id"]: product for product in products})
    with HybridIndex.attach(name, server_url, tmp_path) as index:
        for query, id in part_queries(products, 40, random.Random(1)).items():
            assert ids(index.search(query, fusion="best"))[0] == id, query
