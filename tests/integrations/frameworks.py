"""What the tests of the three retrievers share."""

import socket
from urllib.parse import urlsplit

import pytest

from tests.support import PETS

FILLER = " ".join(f"Room {number} is cleaned on weekdays and its lamps are checked monthly." for number in range(90))
ANSWER = "The spare key to the boathouse hangs behind the tide table."
MANUAL = {"id": "manual", "title": "House manual", "text": f"{FILLER} {ANSWER} {FILLER}", "kind": "manual"}
TAGS = {"cat": ["furry", "small"], "dog": ["furry", "loud"], "oak": ["tall"], "tax": []}
DOCUMENTS = [*({**pet, "tags": TAGS[pet["id"]], "added": f"{pet['year']}-06-01"} for pet in PETS), MANUAL]
ALL = {document["id"] for document in DOCUMENTS}


@pytest.fixture
def offline(request, monkeypatch, dense_model):
    """Fails a test that looks up any host but the test server, even if its framework hides the error."""
    urls = [request.getfixturevalue(name) for name in ("url", "server_url") if name in request.fixturenames]
    allowed = {urlsplit(url).hostname for url in urls if url}
    refused, look_up = [], socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host not in allowed:
            refused.append(host)
            raise socket.gaierror(f"{host} is not the test server")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
    yield
    assert refused == []
