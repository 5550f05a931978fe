import json
import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from hybrid_es.service.app import create_app
from hybrid_es.service.keys import Keys
from hybrid_es.service.limits import Limits
from hybrid_es.service.running import configure
from tests.service.support import KEYS, WRITE, bearer
from tests.support import PETS, eventually


@pytest.fixture
def serve(create, tmp_path):
    """serve(*indexes, keys=, **limits) runs the real server on a thread, and gives a client with the write key."""

    def serve(*indexes, keys=KEYS, **limits):
        (path := tmp_path / "keys.json").write_text(json.dumps(keys))
        app = create_app(indexes, Keys.load(path if keys else None, {}), Limits(**limits))
        server = uvicorn.Server(configure(app))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        eventually(lambda: server.started)
        headers = bearer(WRITE) if keys else {}
        return stack.enter_context(httpx.Client(base_url=address, headers=headers, timeout=60, verify=False))

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def pets(create):
    """An embedded index with a known name."""
    return create(None, PETS, name="pets")
