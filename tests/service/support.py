import socket

READ, WRITE = "a-key-that-only-reads", "a-key-that-also-writes"
KEYS = [{"key": READ}, {"key": WRITE, "access": "write"}]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def hit_ids(reply):
    assert reply.status_code == 200, reply.text
    return [hit["id"] for hit in reply.json()["hits"]]


def refusal(reply, status):
    """The message of an error that has this status."""
    assert reply.status_code == status, reply.text
    return reply.json()["error"]


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)


def head(path, length, *more):
    """The start of a POST, for tests that send its body by hand."""
    lines = [f"POST {path} HTTP/1.1", "host: localhost", f"content-length: {length}", f"authorization: Bearer {WRITE}"]
    return "\r\n".join([*lines, *more, "", ""]).encode()
