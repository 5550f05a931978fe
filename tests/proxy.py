"""A proxy in front of the real server, for injecting faults and seeing what is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx

HANG_UP = object()


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Proxy:
    """`rule(request, forward)` returns (status, JSON), HANG_UP, or None to pass the request on."""

    def __init__(self, upstream, tls=None):
        self.requests = []
        self.rule = lambda request, forward: None
        self._upstream = httpx.Client(base_url=upstream, timeout=60, trust_env=False)
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def answer(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
                proxy.requests.append(request)
                reply = proxy.rule(request, proxy._forward) or proxy._forward(request)
                if reply is HANG_UP:
                    self.close_connection = True
                    return
                data = json.dumps(reply[1]).encode()
                self.send_response(reply[0])
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = do_DELETE = answer

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None  # clients hang up when their deadline passes
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def _forward(self, request):
        headers = {name: request.headers[name] for name in ("content-type", "accept") if name in request.headers}
        reply = self._upstream.request(request.method, request.path, content=request.body, headers=headers)
        return reply.status_code, reply.json()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


def refusal(status, kind):
    return status, {"error": {"type": kind, "reason": f"injected {kind}"}, "status": status}


def read_only(request, forward):
    """A rule: the rights to search, and to read mappings and settings."""
    path = request.path.split("?")[0]
    if not path.endswith(("_search", "_msearch", "_mapping", "_settings")) or request.method == "PUT":
        return refusal(403, "security_exception")
    return None
