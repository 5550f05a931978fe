"""`hybrid-es serve` in a process of its own, on loopback, and a light client for it."""

import http.client
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import orjson

_COMMAND = [sys.executable, "-c", "from hybrid_es.cli import main; main()", "serve"]


@contextmanager
def serving(*arguments: object, env: Mapping[str, str]) -> Iterator[tuple[subprocess.Popen[str], int]]:
    """Yields the process and its port. Its log goes to standard error, and it is stopped on leaving."""
    command = [*_COMMAND, "--port", "0", *map(str, arguments)]
    process = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
    try:
        for line in process.stderr:
            if announced := re.match(r"Serving .*:(\d+)$", line):
                break
            sys.stderr.write(line)
        else:
            raise RuntimeError("The service did not start.")
        threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
        yield process, int(announced[1])
    finally:
        process.terminate()
        process.wait()


class Client:
    """One kept-alive connection. The standard library's client costs least, and so hides least."""

    def __init__(self, port: int, key: str) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self._headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}

    def __call__(self, path: str, body: object = None) -> tuple[int, Any]:
        """Posts the body, or gets the path if there is none. Returns the status and the reply."""
        method, sent = ("GET", None) if body is None else ("POST", orjson.dumps(body))
        self._connection.request(method, path, sent, self._headers)
        reply = self._connection.getresponse()
        return reply.status, orjson.loads(reply.read())

    def close(self) -> None:
        self._connection.close()
