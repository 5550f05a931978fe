"""Keys, and the service without any."""

import hashlib
import json

import pytest

from hybrid_es import InputError
from hybrid_es.service.keys import Grant, Keys
from tests.service.support import KEYS, READ, WRITE, bearer, hit_ids, refusal
from tests.support import PETS

SEARCH = "/indexes/pets/search"
CAT = {"query": "cat", "size": 1}
WRITES = {
    "/indexes/pets/documents": {"documents": [{"id": "x", "text": "x"}]},
    "/indexes/pets/delete": {"ids": ["cat"]},
}


def test_without_keys_it_only_reads(pets, serve):
    client = serve(pets, keys=None)
    assert hit_ids(client.post(SEARCH, json=CAT)) == ["cat"]
    for path, body in WRITES.items():
        assert "HYBRID_ES_WRITE_KEY" in refusal(client.post(path, json=body, headers=bearer(WRITE)), 403)
    assert dict(pets.export()) == {pet["id"]: pet for pet in PETS}


def test_without_keys_it_refuses_a_foreign_host_or_origin(pets, serve):
    client = serve(pets, keys=None)
    port = client.base_url.port
    hosts = ["example.test", f"example.test:{port}", "localhost.example.test", "127.0.0.1.example.test", "0.0.0.0"]
    origins = ["http://example.test", "null", "http://127.0.0.1:1", f"http://127.0.0.1:{port}.example.test"]
    for headers in [*({"host": host} for host in hosts), *({"origin": origin} for origin in origins)]:
        assert "Host or an Origin" in refusal(client.post(SEARCH, json=CAT, headers=headers), 403), headers
        assert client.get("/", headers=headers).status_code == 403
    for host in (f"localhost:{port}", f"[::1]:{port}", f"127.0.0.1:{port}", "localhost"):
        assert hit_ids(client.post(SEARCH, json=CAT, headers={"host": host, "origin": f"http://{host}"})) == ["cat"]


def test_with_keys_it_answers_under_any_name_and_lets_no_other_site_read(pets, serve):
    reply = serve(pets).post(SEARCH, json=CAT, headers={"host": "search.example.test", "origin": "http://example.test"})
    assert hit_ids(reply) == ["cat"]
    assert "access-control-allow-origin" not in reply.headers


def test_every_route_but_health_and_readiness_needs_a_key(pets, serve):
    client = serve(pets)
    del client.headers["authorization"]
    wrong = [{}, bearer("wrong"), bearer(READ[:-1]), {"authorization": READ}, {"authorization": b"Bearer \xff"}]
    statuses = {}
    api = client.get("/openapi.json").json()
    for path, methods in api["paths"].items():
        for method, described in methods.items():
            address = path.format(name="pets", id="cat")
            [statuses[path]] = {client.request(method, address, headers=headers).status_code for headers in wrong}
            assert bool(described.get("security", api["security"])) == (statuses[path] == 401)
    assert {path: status for path, status in statuses.items() if status != 401} == {"/health": 200, "/ready": 200}
    assert client.post("/indexes/absent/search").headers["www-authenticate"] == "Bearer"


def test_a_read_key_cannot_write(pets, serve):
    client = serve(pets)
    assert hit_ids(client.post(SEARCH, json=CAT, headers=bearer(READ))) == ["cat"]
    for path, body in WRITES.items():
        assert refusal(client.post(path, json=body, headers=bearer(READ)), 403) == "This key is read-only."
    assert list(pets.get(["cat", "x"])) == ["cat"]


def test_a_key_for_some_indices_cannot_tell_that_others_exist(pets, create, serve):
    client = serve(pets, create(None, PETS, name="secrets"), keys=[KEYS[0], {**KEYS[1], "indexes": ["pets"]}])

    def names(key):
        return [index["name"] for index in client.get("/indexes", headers=bearer(key)).json()["indexes"]]

    assert (names(WRITE), names(READ)) == (["pets"], ["pets", "secrets"])
    hidden, absent = (refusal(client.post(f"/indexes/{name}/search", json=CAT), 404) for name in ("secrets", "absent"))
    assert hidden == absent
    assert "secrets" not in hidden + refusal(client.get("/metrics"), 403)


def test_keys_come_from_a_file_and_the_environment(tmp_path):
    tenant = {"term": {"tenant": "a"}}
    entry = {"sha256": hashlib.sha256(b"hashed").hexdigest().upper(), "access": "Write", "filter": tenant, "name": "A"}
    (path := tmp_path / "keys.json").write_text(json.dumps([entry], indent=1), "utf-8-sig", newline="\r\n")
    keys = Keys.load(path, {"HYBRID_ES_READ_KEY": READ + "\n", "HYBRID_ES_WRITE_KEY": WRITE})
    found = [keys.find(f"bearer {key}") for key in ("hashed", READ, WRITE, entry["sha256"], "")]
    assert found == [Grant(True, tenant), Grant(False), Grant(True), None, None]
    assert not Keys.load(None, {"HYBRID_ES_READ_KEY": ""})


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ([], "at least one key"),
        ({READ: "read"}, "at least one key"),
        ([READ], "expected an object"),
        ([{"key": READ, "filters": {"term": {"tenant": "a"}}}], "no other fields"),
        ([{"key": READ, "filter": {}}], '"filter" is a query clause'),
        ([{"key": READ, "filter": []}], '"filter" is a query clause'),
        ([{"key": READ, "filter": None}], '"filter" is a query clause'),
        ([{"key": READ, "indexes": "pets"}], "a list of names"),
        ([{"key": READ, "access": "admin"}], '"read" or "write"'),
        ([{"key": ""}], "printable ASCII"),
        ([{"sha256": READ}], "64 hexadecimal"),
        ([{"key": READ}, {"key": READ, "access": "write"}], "given twice"),
    ],
)
def test_a_slip_in_the_keys_file_is_refused_without_quoting_a_key(tmp_path, stored, cause):
    (path := tmp_path / "keys.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=cause) as raised:
        Keys.load(path, {})
    assert READ not in str(raised.value)
