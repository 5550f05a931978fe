"""What the tests share besides fixtures."""

import json
import time
import urllib.request

DENSE = "sentence-transformers/all-MiniLM-L6-v2"

PETS = [
    {"id": "cat", "title": "Cats", "text": "A cat purrs when it is content.", "kind": "pet", "year": 2020},
    {"id": "dog", "title": "Dogs", "text": "A dog barks at strangers.", "kind": "pet", "year": 2021},
    {"id": "oak", "title": "Oaks", "text": "The bark of an oak is deeply furrowed.", "kind": "tree", "year": 2022},
    {"id": "tax", "title": "Taxes", "text": "Income tax is due in April.", "kind": "money", "year": 2023},
]


def ids(result):
    return [hit.id for hit in result.hits]


def eventually(condition, patience=30):
    end = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.02)
    return value


class Http:
    """Plain HTTP that shares no code with the product. A list is sent as NDJSON."""

    def __init__(self, url):
        self.url = url

    def __call__(self, method, path, body=None):
        many = isinstance(body, list)
        data = (
            None if body is None else "".join(json.dumps(line) + "\n" for line in (body if many else [body])).encode()
        )
        headers = {"content-type": "application/x-ndjson" if many else "application/json"}
        with urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers, method=method)) as reply:
            return json.load(reply)
