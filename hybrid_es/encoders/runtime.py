"""The two ways to run a model: its export, in this process, and the original, in a child."""

from __future__ import annotations

import ctypes
import math
import os
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import orjson

from hybrid_es.core.encoding import Floats
from hybrid_es.core.errors import ModelError
from hybrid_es.core.process import cores

# The most that two neighbouring weights may sum to. A CPU without VNNI adds their products in 16 bits, and clips.
GRAPHS = {"int8": 254, "int7": 127, "fp32": None}

_TEXTS_AT_ONCE = 256  # a query may be waiting for the same child
_QUERY_THREADS = 4
_CALM = 0.05  # seconds after two texts last ran at once, until a query counts as alone
_QUERIES = ["How do Tides work?"]
_DOCUMENTS = [
    "The Moon's gravity pulls the oceans into two bulges, so most coasts see high water twice a day (every 12.4 h).",
    "Rye dough needs a long, cool rise. Café XR-200, 東京.",
]


def probes(kind: str, query: bool) -> list[Any]:
    """What an export must answer as the original does."""
    texts = _QUERIES if query else _DOCUMENTS
    return [[_QUERIES[0], text] for text in texts] if kind == "cross" else texts


def _session(file: Path, threads: int = 1) -> Any:
    # Left on, it reports to its makers, from a thread whose absence hangs a forked child at exit.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the other legs need those cores
    options.enable_mem_pattern = False  # it would keep a plan for each length of text
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])


def saturates(probe: Path) -> bool:
    """Whether this CPU clips sums of 8-bit products. A model that it clips may still pass its check on a few texts."""
    return bool(_session(probe).run(None, {"x": np.ones((16, 64), np.float32)})[0].min() < 0.99)


def _release(session: Any, parent: int) -> None:
    """A forked child must never free its parent's session: it would wait for ever for threads that it lacks."""
    if os.getpid() != parent:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


class Graph:
    """Texts run side by side, on a thread each. A query that is alone is spread over a few, with the same answer."""

    _running: ClassVar[list[None]] = []
    _crowded_until: ClassVar[float] = 0.0

    def __init__(self, folder: Path, name: str, *, queries: bool) -> None:
        self._session = self._spread = _session(folder / f"{name}.onnx")
        if queries and cores() > 1:
            self._spread = _session(folder / f"{name}.onnx", min(cores(), _QUERY_THREADS))
            weakref.finalize(self, _release, self._spread, os.getpid())
        self._words, self._positions, self._second_text = (
            np.asarray(np.load(folder / f"{table}.npy", mmap_mode="r"))
            for table in ("words", "positions", "second_text")
        )

    def run(self, tokens: Sequence[int], second_text: int | None = None, *, query: bool = False) -> Floats:
        x = self._words.take(tokens, axis=0)
        x += self._positions[: len(tokens)]
        if second_text is not None:
            x[second_text:] += self._second_text
        if Graph._running:
            Graph._crowded_until = time.monotonic() + _CALM
        session = self._spread if query and time.monotonic() > Graph._crowded_until else self._session
        Graph._running.append(None)
        try:
            return np.asarray(session.run(None, {"x": x})[0][0])
        finally:
            Graph._running.pop()


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        process.kill()
        with suppress(OSError, ValueError):
            process.communicate()


class Child:
    """Starts on first use, and again after it dies."""

    def __init__(self, kind: str, name: str, revision: str | None) -> None:
        self._name = name
        self._command = [sys.executable, "-P", "-m", "hybrid_es.encoders.child", kind, name, revision or ""]
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None

    def finds_gpu(self) -> bool:
        """A child that finds none is stopped."""
        with self._lock:
            if not (found := bool(self.ask({"gpu": None}).any())):
                self.close()
        return found

    def run(self, texts: Sequence[Any], query: bool) -> Floats:
        batches = (texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE))
        return np.concatenate([self.ask({"texts": batch, "query": query}) for batch in batches])

    def run_tokens(self, tokens: Sequence[Sequence[int]], second_texts: Sequence[int] | None = None) -> Floats:
        """Spares the child a second tokenising. Only for a model whose export has passed its check."""
        return self.ask({"tokens": tokens, "second_texts": second_texts})

    def ask(self, request: dict[str, Any]) -> Floats:
        with self._lock:
            try:
                reply, rows = self._exchange(request)
            except BaseException as error:
                self.close()  # a reply may be half read
                if isinstance(error, OSError | ValueError):
                    raise ModelError(f'The process that runs "{self._name}" died. Is memory short?') from error
                raise
        if "error" in reply:
            raise ModelError(reply["error"])
        return rows

    def _exchange(self, request: dict[str, Any]) -> tuple[dict[str, Any], Floats]:
        if self._process is None:
            paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
            pipe, environment = subprocess.PIPE, {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
            self._process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
            )
            self._finalize = weakref.finalize(self, _stop, self._process, os.getpid())
        requests: Any = self._process.stdin
        replies: Any = self._process.stdout
        requests.write(orjson.dumps(request) + b"\n")
        requests.flush()
        reply = orjson.loads(replies.readline())
        shape = reply.get("shape", [0])
        return reply, np.frombuffer(replies.read(4 * math.prod(shape)), np.float32).reshape(shape)

    def close(self) -> None:
        if self._process is not None:
            self._finalize()
            self._process = None
