import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from hybrid_es.service import connection
from tests.service.support import connect, head, hit_ids, refusal
from tests.support import eventually

SEARCH, ADD = "/indexes/pets/search", "/indexes/pets/documents"
CAT = {"query": "cat", "size": 1}


@contextmanager
def stalled(index, method, count, send):
    """Holds `count` requests inside the index's method. On leaving, they go on, and each must succeed."""
    inside, release, real = [], threading.Event(), getattr(index, method)

    def waiting(*arguments, **options):
        inside.append(arguments)
        assert release.wait(60)
        return real(*arguments, **options)

    setattr(index, method, waiting)
    with ThreadPoolExecutor(count) as threads:
        replies = [threads.submit(send) for _ in range(count)]
        try:
            eventually(lambda: len(inside) == count)
            yield
        finally:
            release.set()
    assert [reply.result().status_code for reply in replies] == [200] * count


def test_past_its_concurrency_it_sheds_and_then_recovers(pets, serve):
    client = serve(pets, concurrency=3)
    with stalled(pets, "search", 3, lambda: client.post(SEARCH, json=CAT)):
        shed = client.post(SEARCH, json=CAT)
        assert "limit of concurrent requests" in refusal(shed, 429)
        assert shed.headers["retry-after"] == "1"
        assert [client.get(path).status_code for path in ("/health", "/ready")] == [200, 200]
        assert "hybrid_es_requests_in_progress 3.0" in client.get("/metrics").text
    assert hit_ids(client.post(SEARCH, json=CAT)) == ["cat"]


def test_stalled_writes_leave_room_for_searches(pets, serve):
    client, body = serve(pets, concurrency=4), {"documents": [{"id": "owl", "text": "An owl."}]}
    with stalled(pets, "add", 2, lambda: client.post(ADD, json=body)):
        refusal(client.post(ADD, json=body), 429)
        assert hit_ids(client.post(SEARCH, json=CAT)) == ["cat"]


def test_a_request_waits_its_turn_for_a_limited_time_and_only_behind_its_own_route(pets, serve):
    client = serve(pets, threads=1, wait_seconds=0.2)
    with stalled(pets, "search", 1, lambda: client.post(SEARCH, json=CAT)):
        assert "too busy" in refusal(client.post(SEARCH, json=CAT), 503)
        assert client.get(f"{ADD}/cat").status_code == 200
    assert hit_ids(client.post(SEARCH, json=CAT)) == ["cat"]


def test_those_that_wait_are_answered_unless_their_timeout_passes(pets, serve):
    client = serve(pets, threads=1, wait_seconds=600)
    with ThreadPoolExecutor(1) as thread, stalled(pets, "search", 1, lambda: client.post(SEARCH, json=CAT)):
        patient = thread.submit(client.post, SEARCH, json=CAT)
        eventually(lambda: "hybrid_es_requests_in_progress 2.0" in client.get("/metrics").text)
        assert "too busy" in refusal(client.post(SEARCH, json={**CAT, "timeout": 0.05}), 503)
    assert hit_ids(patient.result()) == ["cat"]


def test_a_body_may_reach_its_limit_and_not_pass_it(pets, serve):
    client = serve(pets, upload_bytes=2_000_000)
    for path, body, most in ((SEARCH, b'{"query": "cat"}', 1_000_000), (ADD, b'{"documents": []}', 2_000_000)):
        assert client.post(path, content=body.ljust(most)).status_code == 200
        for content in (body.ljust(most + 1), iter([body, b" " * most])):  # with a length, and in chunks without one
            assert f"larger than {most:,} bytes" in refusal(client.post(path, content=content), 413)


def test_a_declared_length_is_refused_before_the_body_is_sent(pets, serve):
    with connect(serve(pets)) as socket:
        socket.sendall(head(ADD, 10**12))
        assert socket.recv(12) == b"HTTP/1.1 413"


def test_deep_nesting_is_refused(pets, serve):
    client = serve(pets)

    def nested(depth):
        return client.post(SEARCH, content=f'{{"query": "cat", "params": {{"a": {"[" * depth}{"]" * depth}}}}}')

    assert hit_ids(nested(30))[0] == "cat"
    assert "nested more than 32 deep" in refusal(nested(31), 400)
    assert "depth" in refusal(nested(100_000), 400)


def test_counts_past_their_limits_are_refused(pets, serve):
    client = serve(pets)
    for path, body, cause in [
        (SEARCH, {**CAT, "size": 1001}, "size"),
        (SEARCH, {**CAT, "depth": 1001}, "depth"),
        (SEARCH, {**CAT, "fusion": {"depth": 1001}}, "depth"),
        (SEARCH, {**CAT, "rerank": 201}, "rerank"),
        (SEARCH, {**CAT, "timeout": 61}, "timeout"),
        (SEARCH, {**CAT, "facets": ["kind"] * 51}, "facets"),
        (SEARCH, {"query": "x" * 100_001}, "query"),
        (f"{SEARCH}/batch", {"queries": ["cat"] * 101}, "queries"),
        (f"{SEARCH}/batch", {"queries": ["cat"] * 100, "size": 101}, "size times"),
        (f"{SEARCH}/batch", {"queries": ["cat"] * 11, "rerank": 20}, "rerank times"),
        (ADD, {"documents": [{}] * 10_001}, "documents"),
        ("/indexes/pets/delete", {"ids": ["cat"] * 10_001}, "ids"),
    ]:
        assert cause in refusal(client.post(path, json=body), 400), body


def test_a_body_that_stalls_or_is_abandoned_frees_its_slot(pets, serve):
    client = serve(pets, concurrency=1, body_seconds=0.3)
    with connect(client) as socket:
        socket.sendall(head(SEARCH, 100) + b"{")
        assert socket.recv(12) == b"HTTP/1.1 408"
    with connect(client) as socket:
        socket.sendall(head(SEARCH, 100) + b"{")
    eventually(lambda: 'route="search",status="408"} 2.0' in client.get("/metrics").text)
    assert hit_ids(client.post(SEARCH, json=CAT)) == ["cat"]


def test_headers_are_bounded_in_size(pets, serve):
    client = serve(pets)
    assert client.get("/health", headers={"x": "x" * 63_000}).status_code == 200
    assert client.get("/health", headers={"x": "x" * 64_000}).status_code == 400
    with connect(client) as socket:
        with suppress(ConnectionError):
            socket.sendall(b"GET /health HTTP/1.1\r\nx: " + b"x" * 70_000)  # the header never ends
        assert socket.recv(12) == b"HTTP/1.1 400"


def test_headers_are_bounded_in_time_and_a_slow_answer_is_not(pets, serve, monkeypatch):
    monkeypatch.setattr(connection, "HEADER_SECONDS", 0.5)
    client = serve(pets)
    waiting = stalled(pets, "search", 1, lambda: client.post(SEARCH, json=CAT))
    with waiting, connect(client) as silent, connect(client) as slow:
        slow.sendall(b"GET /health HTTP/1.1\r\n")
        assert (silent.recv(1), slow.recv(1)) == (b"", b"")
