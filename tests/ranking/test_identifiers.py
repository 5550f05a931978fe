import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es import RRF, HybridIndex
from hybrid_es.core.analysis import analyzer
from hybrid_es.ranking.identifiers import find, written
from tests.catalogue import catalogue, part_queries
from tests.support import ids


def readings(query):
    return find(query, analyzer("english").terms)


def holds(text, token):
    return any(written(text, token))


@pytest.mark.parametrize(
    ("query", "tokens"),
    [
        ("seal for (XK-4471/b)?", ["XK-4471/b"]),
        ('"ERR_CONN_RESET", again.', ["ERR_CONN_RESET"]),
        ("mail jo@example.org or ping 10.0.0.12.", ["jo@example.org", "10.0.0.12"]),
        ("sku:AB-12", ["AB-12"]),
        ("error 0x80070057", ["0x80070057"]),
        ("what happened in 2019 to the 10mg dose of a well-known drug", []),
        ("seal KX\u20114417", ["KX-4417"]),
        ("pump\u2013KX-4417\u2013seal or KX\u20134417\u2013B", ["KX-4417", "KX-4417-B"]),
        ("seal for 4417", ["4417"]),
        ("ping 10.0.0.12", ["10.0.0.12"]),
        ("type 2 diabetes", []),
        ("the top 100 songs of the year", []),
        ("is the seal KX 4417 B still made?", ["KX 4417 B"]),
    ],
)
def test_finding_identifiers(query, tokens):
    assert [first for first, *_ in readings(query)] == tokens


@given(st.from_regex(r"[A-Z]{2,4}", fullmatch=True), st.integers(100, 99999), st.data())
def test_any_spelling_of_a_part_number_reads_as_any_other(prefix, number, data):
    asked, stored = (prefix + data.draw(st.sampled_from(["", " ", "-", "\u2013"])) + str(number) for _ in range(2))
    (tokens,) = readings(f"where can I buy {asked} today?")
    tokens = set(tokens) - {str(number)}  # the last resort, where no document has the prefix
    assert any(holds(f"Seal ({stored.lower()}), brass", token) for token in tokens)
    assert not any(holds(f"{stored}7, {stored}-B and X{stored}", token) for token in tokens)


def test_holding_means_the_whole_token_in_any_case():
    assert all(holds(text, "AB-12") for text in ("ab-12", "(AB-12).", "AB-123, AB-12", "型号AB-12的"))
    assert not any(holds(text, "AB-12") for text in ("AB-123", "AB-12-X", "X-AB-12", "AB 12", "AB-12.5"))
    assert holds("AB-1/23", "AB 1 23")
    assert not holds("AB-123", "AB 1 23")


def test_a_part_number_may_be_typed_another_way(create, url):
    texts = {
        "hyphen": "Seal KX-4417",
        "longer": "Seal KX-4417-B, a KX seal for the KX series",
        "bare": "A seal for up to 4417 rpm",
        "joined": "Belt QR880",
        "typeset": "Valve ZT\u2011905",
        "valve": "Valve ZT-905-2, a ZT valve",
        "prose": "Belts are tested in 870 machines",
    }
    index = create(url, [{"id": id, "text": text} for id, text in texts.items()])
    expected = {"kx 4417": ["hyphen"], "KX4417": ["hyphen"], "KX\u20134417": ["hyphen"], "kx 4417 b": ["longer"]}
    expected |= {"seal 4417": ["bare"], "QR-880": ["joined"], "qr 880": ["joined"], "ZT-905": ["typeset"], "IN870": []}
    for query, raised in expected.items():
        assert [hit.id for hit in index.search(query, strict=True).hits if hit.raised] == raised, query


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
