"""The server engine through a proxy that demands credentials, or injects faults."""

import base64
import datetime
import ipaddress
import logging
import socket
import ssl
import threading
import traceback

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from elasticsearch import Elasticsearch

from hybrid_es import AccessError, AddError, DegradedError, EngineError, HybridError, HybridIndex, InputError
from hybrid_es.engines import transport
from tests.proxy import HANG_UP, Proxy, refusal
from tests.support import PETS, ids, verified

SECRET = "c2VjcmV0LWtleQ=="


@pytest.fixture
def secured(server_url, tmp_path_factory):
    """A proxy on TLS that wants an API key or a password. Its certificate is `ca_certs`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    day = datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    folder, pem = tmp_path_factory.mktemp("tls"), serialization.Encoding.PEM
    (folder / "ca").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "ca", folder / "key")
    allowed = (f"ApiKey {SECRET}", "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode())
    with Proxy(server_url, tls) as proxy:
        proxy.ca_certs = folder / "ca"
        proxy.rule = lambda request, _: None if request.headers.get("authorization") in allowed else refusal(401, "who")
        yield proxy


def test_every_way_to_give_credentials_works_and_none_is_kept(secured, http, name, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    tls = {"ca_certs": secured.ca_certs}
    with HybridIndex.create(name, secured.url, tmp_path, api_key=SECRET, **tls) as index:
        index.add(PETS)
    client = Elasticsearch(secured.url, ca_certs=str(secured.ca_certs))
    for options in (
        {"url": secured.url, "basic_auth": ("me", SECRET), **tls},
        {"url": secured.url.replace("//", f"//me:{SECRET}@"), **tls},
        {"client": client.options(api_key=SECRET)},
    ):
        with HybridIndex.open(name, data_dir=tmp_path, **options) as index:
            assert ids(index.search("purrs", strict=True))[0] == "cat"
            assert SECRET not in f"{index!r} {index.status()}"
    assert not any("compatible-with" in str(request.headers) for request in secured.requests)
    assert SECRET not in caplog.text
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_cloud_id_names_the_host():
    cloud_id = "name:" + base64.b64encode(b"example.invalid:9243$abc$def").decode()
    assert (
        transport.Transport(None, None, cloud_id=cloud_id, api_key=SECRET).hosts == "https://abc.example.invalid:9243"
    )


def test_connection_errors_name_the_cause_and_no_credential(secured, name, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        cases = [
            (f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}", {}, EngineError, "Cannot reach"),
            (secured.url, {"api_key": "hunter2", "ca_certs": secured.ca_certs}, AccessError, "refused the credentials"),
            (secured.url, {"api_key": "hunter2"}, AccessError, "ca_certs"),
            (secured.url, {"api_key": "hunter2\n"}, InputError, "line break"),
            ("me:hunter2@localhost", {}, InputError, "A URL looks like"),
        ]
        for url, options, kind, cause in cases:
            with pytest.raises(kind, match=cause) as raised:
                HybridIndex.create(name, url, tmp_path, **options)
            assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert not list(tmp_path.iterdir())


def test_writes_retry_through_429_and_lost_connections(create, proxy):
    index = create(proxy.url, follow=False)

    def second_item_rejected(request, forward):
        status, reply = forward(request._replace(body=b"".join(request.body.splitlines(True)[:2])))
        rejected = {"index": {"status": 429, "error": {"type": "rejected_execution_exception"}}}
        return status, {"items": reply["items"] + [rejected] * 3}

    faults = [lambda *_: refusal(429, "busy"), *[lambda *_: HANG_UP] * 5, second_item_rejected]
    proxy.rule = lambda request, forward: (
        faults.pop(0)(request, forward) if faults and "_bulk" in request.path else None
    )
    assert index.add(PETS).added == 4
    assert (faults, verified(index)) == ([], 4)


def test_a_write_outlasts_an_outage_of_every_route(create, proxy):
    index, refusals = create(proxy.url, follow=False), [refusal(429, "busy"), *[HANG_UP] * 6]
    proxy.rule = lambda request, forward: refusals.pop() if refusals else None
    assert (index.add(PETS).added, refusals) == (4, [])


def test_a_shard_that_is_briefly_away_fails_nothing(create, proxy):
    index, (_, away) = create(proxy.url, PETS, follow=False), refusal(503, "no_shard_available_action_exception")
    replies = {"_msearch": {"responses": [away]}, "_refresh": {"_shards": {"failed": 1}}, "_mget": {"docs": [away]}}

    def once_each(request, forward):
        return next(((200, replies.pop(route)) for route in list(replies) if route in request.path), None)

    proxy.rule = once_each
    assert index.scoped({"term": {"tenant": "a"}}).delete(["cat"]) == 0
    index.sync()
    assert (replies, index.behind) == ({}, None)


def test_an_item_that_the_server_rejects_is_reported_by_id(create, server_url):
    index = create(server_url, PETS)
    with pytest.raises(AddError, match=r"'bad'.*year") as raised:
        index.add([{"id": "bad", "text": "t", "year": "soon"}, {"id": "good", "text": "t"}])
    assert (raised.value.report.added, verified(index)) == (1, 5)


def test_a_write_gives_up_with_an_error_and_never_creates_an_index(create, proxy, http, name, monkeypatch):
    index = create(proxy.url, follow=False)
    monkeypatch.setattr(transport, "PATIENCE", 0.2)
    proxy.rule = lambda request, forward: refusal(429, "busy") if "_bulk" in request.path else None
    with pytest.raises(EngineError, match="429"):
        index.add(PETS)
    proxy.rule = lambda request, forward: None
    http("DELETE", f"/{name}.{index.settings.generation}")
    with pytest.raises(HybridError):
        index.add(PETS)
    assert http("GET", f"/{name}*/_alias") == {}


@pytest.mark.parametrize(
    "flaw", [{"timed_out": True}, {"_shards": {"failed": 1, "failures": [{"reason": {"reason": "on fire"}}]}}]
)
def test_a_partial_reply_is_never_passed_off_as_complete(create, proxy, flaw):
    index = create(proxy.url, PETS, follow=False)

    def spoil(marker):
        proxy.rule = lambda request, forward: (200, forward(request)[1] | flaw) if marker in request.body else None

    spoil(b"multi_match")
    result = index.search("cat")
    assert (list(result.degraded), set(result.hits[0].legs)) == (["bm25"], {"dense"})
    with pytest.raises(DegradedError, match="bm25"):
        index.search("cat", strict=True)
    spoil(b"query")  # now the engine cannot vouch for any hit
    with pytest.raises(EngineError):
        index.search("cat", filter={"term": {"kind": "tree"}})


def test_a_late_server_leg_is_left_behind(create, proxy):
    index, release = create(proxy.url, PETS, follow=False), threading.Event()
    proxy.rule = lambda request, forward: release.wait(60) and None if b"multi_match" in request.body else None
    result = index.search("cat", timeout=1.5)
    release.set()
    assert (list(result.degraded), ids(result)[0]) == (["bm25"], "cat")


def test_one_query_always_goes_to_the_same_replicas(create, proxy):
    index = create(proxy.url, PETS, follow=False)
    for query, offset in (("cat", 0), ("cat", 2), ("dog", 0)):
        index.search(query, size=2, offset=offset)
    first, again, other = (request.path for request in proxy.requests if b"multi_match" in request.body)
    assert "preference=" in first
    assert first == again != other


def test_an_export_gives_a_document_once_though_it_is_updated_meanwhile(
    create, server_url, proxy, name, tmp_path, monkeypatch
):
    writer, updates = create(server_url, PETS, dense=None, follow=False), [PETS[0] | {"year": 1}]

    def update_between_pages(request, forward):
        if b"search_after" in request.body and updates:
            writer.add([updates.pop()])

    with HybridIndex.open(name, proxy.url, tmp_path, follow=False) as index:
        monkeypatch.setattr("hybrid_es.engines.server._PAGE", 2)
        monkeypatch.setattr("hybrid_es.index.handle._BATCH", 2)
        proxy.rule = update_between_pages
        assert ([id for id, _ in index.export()], updates) == ([pet["id"] for pet in PETS], [])
