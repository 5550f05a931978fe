"""What the tests share besides fixtures."""

import json
import subprocess
import sys
import textwrap
import time

import httpx

DENSE = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"

PETS = [
    {"id": "cat", "title": "Cats", "text": "A cat purrs when it is content.", "kind": "pet", "year": 2020},
    {"id": "dog", "title": "Dogs", "text": "A dog barks at strangers.", "kind": "pet", "year": 2021},
    {"id": "oak", "title": "Oaks", "text": "The bark of an oak is deeply furrowed.", "kind": "tree", "year": 2022},
    {"id": "tax", "title": "Taxes", "text": "Income tax is due in April.", "kind": "money", "year": 2023},
]


def ids(result):
    return [hit.id for hit in result.hits]


def verified(index):
    """The number of documents, once FAISS has been found to equal the engine."""
    status = index.status(verify=True)
    assert status.differences == []
    assert (status.followed, status.lag) == (status.documents, 0)
    return status.documents


def run_python(script, *arguments):
    """Runs a script in a process of its own, and returns what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def eventually(condition, patience=30):
    end = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.02)
    return value


class Http:
    """Plain HTTP that shares no code with the product. A list is sent as NDJSON."""

    def __init__(self, url):
        self._client = httpx.Client(base_url=url, timeout=60, trust_env=False)

    def __call__(self, method, path, body=None):
        many = isinstance(body, list)
        data = None if body is None else "".join(json.dumps(line) + "\n" for line in (body if many else [body]))
        headers = {"content-type": "application/x-ndjson" if many else "application/json"}
        reply = self._client.request(method, path, content=data, headers=headers)
        assert reply.is_success, reply.text
        return reply.json()

    def put(self, index, documents, **action):
        """Writes {id: document} and refreshes."""
        lines = [line for id, document in documents.items() for line in ({"index": {"_id": id, **action}}, document)]
        assert not self("POST", f"/{index}/_bulk?refresh=true", lines)["errors"]
