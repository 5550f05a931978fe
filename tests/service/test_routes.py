import json
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from hybrid_es import RRF, HybridIndex, Recipe, Weighted
from hybrid_es.index.options import SearchOptions
from hybrid_es.service import schemas
from tests.service.support import hit_ids, refusal
from tests.support import PETS, eventually

SEARCH = "/indexes/pets/search"


def untimed(result):
    return {key: value for key, value in result.items() if key != "timings"}


def test_a_search_gives_the_json_of_the_command(create, serve, cli, url, name):
    client = serve(create(url, PETS))
    body = {"query": "bark", "size": 2, "filter": {"range": {"year": {"gte": 2021}}}}
    reply = client.post(f"/indexes/{name}/search", json=body)
    printed = cli("search", name, "bark", "--size", 2, "--filter", json.dumps(body["filter"]), "--json", url=url)
    assert sorted(hit_ids(reply)) == ["dog", "oak"]
    assert untimed(reply.json()) == untimed(json.loads(printed.stdout))


def test_every_search_option_of_the_library_is_offered():
    assert schemas.Options.model_fields.keys() - {"where"} == SearchOptions.__optional_keys__


def test_options_mean_what_they_do_in_the_library(pets, serve):
    client = serve(pets)
    alike = [
        {"size": 1, "offset": 1},
        {"legs": ["bm25"]},
        {"fusion": "best"},
        {"depth": 1},
        {"exclude": ["dog"], "fields": ["year"]},
        {"min_score": {"dense": 0.3}},
        {"highlight": True, "facets": ["kind"], "collapse": "kind"},
        {"rerank": 3, "rerank_blend": False, "timeout": 50, "strict": True},
        {"size": None, "filter": None},
    ]
    translated = [
        ({"fusion": "rrf"}, {"fusion": RRF()}),
        ({"fusion": "weighted"}, {"fusion": Weighted()}),
        ({"fusion": {"k": 5, "weights": {"bm25": 2}}}, {"fusion": Recipe(RRF(5, {"bm25": 2}))}),
        ({"where": ["kind=pet", "year>2020"]}, {"filter": {"ids": {"values": ["dog"]}}}),
        ({"filter": {}}, {}),
    ]
    for sent, options in [*zip(alike, alike, strict=True), *translated]:
        reply = client.post(SEARCH, json={"query": "a barking dog", **sent})
        assert hit_ids(reply), sent
        assert untimed(reply.json()) == untimed(pets.search("a barking dog", **options).to_dict()), sent
        schemas.Result.model_validate(reply.json())


def test_passages_come_with_their_document_and_offsets(create, serve, url, name):
    filler = "The committee reviewed the minutes and approved the budget for stationery. " * 60
    text = f"{filler}The lighthouse keeper trims the wick at dusk. {filler}"
    client = serve(create(url, [*PETS, {"id": "report", "text": text}]))
    body = {"query": "who tends the lighthouse lamp", "passages": 2, "fields": []}
    result = client.post(f"/indexes/{name}/search", json=body).json()
    best, _ = result["passages"]
    assert (best["id"], best["field"], best["text"]) == ("report", "text", text[best["start"] : best["end"]])
    assert "lighthouse keeper" in best["text"]
    assert len(best["text"]) < len(text) / 4
    assert result["hits"][0]["document"] == {}


def test_a_pasted_page_is_answered(create, serve, url, name):
    page = " ".join(f"word{number}" if number % 5 else "cat purrs" for number in range(1000))
    assert hit_ids(serve(create(url, PETS)).post(f"/indexes/{name}/search", json={"query": page}))[0] == "cat"


def test_a_batch_answers_in_order(pets, serve):
    reply = serve(pets).post(f"{SEARCH}/batch", json={"queries": ["income tax", "purring", "oak"], "size": 1})
    assert [[hit["id"] for hit in result["hits"]] for result in reply.json()["results"]] == [["tax"], ["cat"], ["oak"]]


def test_a_write_is_read_at_once_and_a_delete_holds(create, serve, url, name):
    client, index = serve(create(url, PETS)), f"/indexes/{name}"
    owl = {"id": "birds/owl 100%?", "text": "An owl hoots at night."}
    added = client.post(f"{index}/documents", json={"documents": [owl, PETS[0]]})
    assert added.json() == {"added": 2, "unchanged": 1, "encoded": 1, "failed": 0}
    first = client.post(f"{index}/search", json={"query": "hooting owl"}).json()["hits"][0]
    assert (first["id"], first["legs"].keys()) == (owl["id"], {"bm25", "dense"})
    address = f"{index}/documents/{quote(owl['id'], safe='')}"
    assert client.get(address).json() == {"id": owl["id"], "document": owl}
    assert client.get(f"{index}/status").json()["documents"] == 5

    assert client.post(f"{index}/delete", json={"ids": []}).json() == {"deleted": 0}
    assert client.post(f"{index}/delete", json={"ids": [owl["id"], "absent"]}).json() == {"deleted": 1}
    assert refusal(client.get(address), 404) == "No document has that id."
    assert len(hit_ids(client.post(f"{index}/search", json={"query": "hooting owl"}))) == 4


def test_bad_documents_are_named_and_the_rest_are_stored(pets, serve):
    documents = [{"text": "no id"}, {"id": "good", "text": "fine"}, {"id": "mute", "colour": "red"}]
    reply = serve(pets).post("/indexes/pets/documents", json={"documents": documents})
    assert "2 failed and 1 were stored" in refusal(reply, 422)
    failures = schemas.PartlyAdded.model_validate(reply.json()).failures
    assert [(failure.position, failure.id) for failure in failures] == [(0, None), (2, "mute")]
    assert list(pets.get(["good", "mute"])) == ["good"]


def test_an_attached_index_is_searched_and_never_written(serve, http, server_url, name, tmp_path):
    http("PUT", f"/{name}/_doc/1?refresh=true", {"text": "A cat purrs.", "city": "New York"})
    client = serve(HybridIndex.attach(name, server_url, tmp_path, text_fields=["text"]))
    assert hit_ids(client.post(f"/indexes/{name}/search", json={"query": "kitten", "where": ["city=New York"]})) == [
        "1"
    ]
    assert "attached" in refusal(client.post(f"/indexes/{name}/delete", json={"ids": ["1"]}), 403)


def test_a_body_is_json_whatever_its_label(pets, serve):
    client = serve(pets)
    for label in ("application/x-www-form-urlencoded", "text/plain"):
        reply = client.post(SEARCH, content='\ufeff{"query": "cat",\r\n "size": 1}', headers={"content-type": label})
        assert hit_ids(reply) == ["cat"]


def test_a_bad_request_is_told_the_cause(pets, serve):
    client = serve(pets)
    for body, cause in [
        (b"", "not JSON"),
        (b"\xff\xfe", "not JSON"),
        (b'{"query": "cat", "min_score": NaN}', "not JSON"),
        (b"[]", "The body"),
        (b"null", "The body"),
        (b"{}", "query: Field required"),
        (b'{"query": " "}', "The query is empty"),
        (b'{"query": "cat", "top_k": 3}', "top_k"),
        (b'{"query": "cat", "size": -1}', "size"),
        (b'{"query": "cat", "legs": ["sparse"]}', "this index's legs are bm25, dense"),
        (b'{"query": "cat", "fusion": {"k": -1}}', "RRF's k"),
        (b'{"query": "cat", "fusion": "sum"}', "'best', 'rrf' or 'weighted'"),
        (b'{"query": "cat", "filter": {"kind": "pet"}}', "A filter is one query clause"),
        (b'{"query": "cat", "offset": 95}', "beyond the depth"),
    ]:
        assert cause in refusal(client.post(SEARCH, content=body), 400), body
    assert "Choose from: pets" in refusal(client.post("/indexes/*/search", json={"query": "cat"}), 404)
    assert refusal(client.get(SEARCH), 405) == "Method Not Allowed"


def test_a_missed_timeout_is_the_clients_and_not_a_server_error(pets, serve):
    body = {"query": "cat " * 5000, "timeout": 1e-9, "strict": True}
    assert "timeout of 1e-09 s" in refusal(serve(pets).post(SEARCH, json=body), 408)


def test_markup_is_escaped_in_highlights(create, serve, name):
    client = serve(create(None, [{"id": "x", "text": '<img src=x onerror="alert(1)"> cat <mark>'}]))
    reply = client.post(f"/indexes/{name}/search", json={"query": "<b>cat</b>", "highlight": True})
    escaped = "&lt;img src=x onerror=&quot;alert(1)&quot;&gt; <mark>cat</mark> &lt;mark&gt;"
    assert reply.json()["hits"][0]["highlights"] == {"text": [escaped]}
    assert (reply.headers["content-type"], reply.headers["x-content-type-options"]) == ("application/json", "nosniff")


def test_it_follows_another_writer(create, serve, url, name, tmp_path):
    writer = create(url, PETS)
    client = serve(HybridIndex.open(name, url, tmp_path / "own" if url else tmp_path))
    writer.add([{"id": "owl", "text": "An owl hoots at night."}])
    body = {"query": "nocturnal bird", "legs": ["dense"], "size": 1}
    assert eventually(lambda: hit_ids(client.post(f"/indexes/{name}/search", json=body)) == ["owl"])


def test_a_lost_index_is_unready_but_healthy(create, serve, http, server_url, name):
    client = serve(create(server_url, PETS))
    assert client.get("/ready").json() == {"status": "ready"}
    http("DELETE", f"/{next(iter(http('GET', f'/{name}/_alias')))}")
    assert eventually(lambda: client.get("/ready").status_code == 503)
    assert client.get("/health").json() == {"status": "ok"}
    assert name in refusal(client.post(f"/indexes/{name}/search", json={"query": "cat"}), 503)
    assert f'hybrid_es_behind{{index="{name}"}} 1.0' in client.get("/metrics").text


def test_a_fault_of_ours_shows_no_detail_and_frees_its_slot(pets, serve, monkeypatch):
    client = serve(pets, concurrency=1)
    with monkeypatch.context() as patch:
        patch.setattr(pets, "search", lambda *_, **__: {}["a secret"])
        assert "secret" not in refusal(client.post(SEARCH, json={"query": "cat"}, headers={"connection": "close"}), 500)
    assert hit_ids(client.post(SEARCH, json={"query": "cat"}))[0] == "cat"


def test_metrics_count_routes_and_stages_and_no_text_of_a_client(pets, serve):
    client = serve(pets)
    for _ in range(3):
        client.post(SEARCH, json={"query": "zebra"})
    client.post("/indexes/zebra/search", json={"query": "zebra"})
    client.get("/zebra")
    text = client.get("/metrics").text
    samples = {(s.name, *s.labels.values()): s.value for f in text_string_to_metric_families(text) for s in f.samples}
    assert samples["hybrid_es_requests_total", "search", "200"] == 3
    assert samples["hybrid_es_requests_total", "search", "404"] == 1
    assert samples["hybrid_es_requests_total", "other", "404"] == 1
    assert samples["hybrid_es_stage_seconds_count", "pets", "dense"] == 3
    assert samples[("hybrid_es_requests_in_progress",)] == 0
    assert "zebra" not in text
