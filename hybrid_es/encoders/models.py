"""Dense, sparse and cross-encoder models, each on the fastest runtime that gives the original's answers here."""

from __future__ import annotations

import logging
import os
import shutil
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from hybrid_es.core.encoding import Floats, Sparse, Windows, unit
from hybrid_es.core.errors import InputError, ModelError
from hybrid_es.core.process import on_every_core
from hybrid_es.core.settings import ModelRef
from hybrid_es.encoders.cache import Export
from hybrid_es.encoders.runtime import GRAPHS, Child, Graph, probes, saturates
from hybrid_es.encoders.windows import Window, cut

log = logging.getLogger(__name__)

RUNTIMES = {"auto": tuple(GRAPHS), "int8": tuple(GRAPHS), "fp32": ("fp32",), "torch": ()}
_loaded: weakref.WeakValueDictionary[tuple[object, ...], Any] = weakref.WeakValueDictionary()
_loading: dict[int, threading.Lock] = {}


def positive(ids: Any, weights: Floats) -> Sparse:
    """Drops what float16 cannot hold as a positive number."""
    keep = np.isfinite(weights) & (weights >= 1e-4)
    return Sparse(ids[keep].astype(np.uint32), np.minimum(weights[keep], 60000).astype(np.float32))


class Model(ABC):
    """Beside a GPU, queries stay on the CPU: they take milliseconds there, and torch takes seconds to start."""

    kind: ClassVar[str]
    _runs_queries = False

    @classmethod
    def load(cls, name: str | os.PathLike[str], *, revision: str | None = None, runtime: str = "auto") -> Self:
        """Handles that ask for the same model share it."""
        if runtime not in RUNTIMES:
            raise InputError(f"Unknown runtime {runtime!r}. Choose from: {', '.join(RUNTIMES)}.")
        if not name:
            raise ModelError("A model's name is empty. Pass None to turn a leg off.")
        folder = Path(name).expanduser()
        name = str(folder.resolve()) if folder.is_dir() else os.fspath(name)
        with _loading.setdefault(os.getpid(), threading.Lock()):
            export = Export(cls.kind, name, revision)
            key = (os.getpid(), export.folder, runtime)
            model: Self = _loaded.get(key) or cls(name, export, runtime)
            _loaded[key] = model
            return model

    def __init__(self, name: str, export: Export, runtime: str) -> None:
        from tokenizers import Tokenizer

        manifest = self._manifest = export.manifest
        self.ref = ModelRef(name, manifest["fingerprint"], manifest["revision"])
        # Never changed after this, so any number of threads may use it.
        self._tokenizer = Tokenizer.from_file(str(export.folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._prepare(export)
        self._child = Child(self.kind, name, self.ref.revision)
        self._graph: Graph | None = None
        self._asked, self._on_cpu = runtime, self._choose(export, runtime)
        log.debug("On the CPU, %s runs on %s", name, self._on_cpu)

    @cached_property
    def runtime(self) -> str:
        """What runs documents: "int8", "int7", "fp32", "torch" or "gpu"."""
        gpu = self._asked == "auto" and shutil.which("nvidia-smi") and self._child.finds_gpu()
        return "gpu" if gpu else self._on_cpu

    def again(self) -> Self:
        """The same model, for a forked child."""
        return self.load(self.ref.name, revision=self.ref.revision, runtime=self._asked)

    def _choose(self, export: Export, runtime: str) -> str:
        for name in RUNTIMES[runtime] if export.has("words.npy") else ():
            if name == "int8" and saturates(export.file("saturation.onnx")):
                continue
            for file in ("words.npy", "positions.npy", "second_text.npy", f"{name}.onnx"):
                export.file(file)
            self._graph = Graph(export.folder, name, queries=self._runs_queries)
            if self._agrees(np.load(export.file("expected.npy"))):
                return name
        self._graph = None
        return "torch"

    @abstractmethod
    def _prepare(self, export: Export) -> None: ...

    @abstractmethod
    def _agrees(self, expected: Floats) -> bool: ...


class _TextModel(Model):
    def _prepare(self, export: Export) -> None:
        framed = self._tokenizer.encode("a")
        inner = [i for i, special in enumerate(framed.special_tokens_mask) if not special]
        prefixes = (self._tokenizer.encode(p.strip(), add_special_tokens=False).ids for p in self._manifest["prefixes"])
        self._heads = [framed.ids[: inner[0]] + prefix for prefix in prefixes]
        self._tail = framed.ids[inner[-1] + 1 :]
        self._runs_queries = not export.has("query_weights.npy")

    def _cuts(self, texts: Sequence[tuple[str, int]], query: bool, whole: bool) -> list[list[Window]]:
        room = self._manifest["limit"] - len(self._heads[not query]) - len(self._tail)
        if len(texts) == 1:
            every = [self._tokenizer.encode(texts[0][0], add_special_tokens=False)]
        else:  # a batch takes every core, which our own threads cannot: `encode` holds the GIL
            every = self._tokenizer.encode_batch([text for text, _ in texts], add_special_tokens=False)
        pairs = zip(every, texts, strict=True)
        return [cut(encoded, text, room, whole=whole, heading=heading) for encoded, (text, heading) in pairs]

    def _cut(self, text: str, query: bool) -> list[Window]:
        return self._cuts([(text, 0)], query, False)[0]

    def _finish(self, row: Floats) -> Floats:
        return row

    def _on_gpu(self, framed: list[list[int]]) -> Floats:
        return self._child.run_tokens(framed)

    def _rows(self, windows: Sequence[Window], query: bool, *, gpu: bool = False) -> Floats:
        if (graph := self._graph) is None:
            return self._child.run([window.text for window in windows], query)
        framed = [self._heads[not query] + window.tokens + self._tail for window in windows]
        if gpu:
            return self._on_gpu(framed)
        return np.array([self._finish(graph.run(ids, query=query)) for ids in framed])

    def _query_row(self, text: str) -> Floats:
        return np.asarray(self._rows(self._cut(text, True), True)[0])

    def _agrees(self, expected: Floats) -> bool:
        rows = [self._query_row(text) for text in probes(self.kind, True)]
        rows += [self._rows(self._cut(text, False), False)[0] for text in probes(self.kind, False)]
        if expected.shape != np.shape(rows):
            return False
        return bool((unit(np.array(rows)) * unit(expected)).sum(axis=1).min() >= 0.98)


class DenseModel(_TextModel):
    kind = "dense"

    def _scaled(self, rows: Floats) -> Floats:
        return unit(rows) if self._manifest["normalise"] else rows

    def query(self, text: str) -> Floats:
        return self._scaled(self._query_row(text))

    def documents(self, texts: Sequence[tuple[str, int]], windows: bool) -> list[Windows]:
        """Each text comes with the length of its heading."""

        def joined(rows: Floats, cuts: list[Window]) -> Windows:
            return Windows(self._scaled(rows), np.array([(window.start, window.end) for window in cuts]))

        def alone(text: tuple[str, int]) -> Windows:
            [cuts] = self._cuts([text], False, windows)
            return joined(self._rows(cuts, False), cuts)

        if self.runtime in GRAPHS:
            return on_every_core("encode", alone, texts)
        every = self._cuts(texts, False, windows)  # the original is fastest on large batches
        rows = self._rows([window for cuts in every for window in cuts], False, gpu=self.runtime == "gpu")
        return list(map(joined, np.split(rows, np.cumsum([len(cuts) for cuts in every])[:-1]), every))


class SparseModel(_TextModel):
    """A long document's weight for a term is the largest in any window, as it is the largest over tokens."""

    kind = "sparse"

    def _prepare(self, export: Export) -> None:
        super()._prepare(export)
        self._table = np.load(export.file("query_weights.npy")) if export.has("query_weights.npy") else None

    @cached_property
    def _width(self) -> int:
        """The model's vocabulary, which may be larger than its tokeniser's."""
        return len(self._rows(self._cut("a", False), False)[0])

    def _on_gpu(self, framed: list[list[int]]) -> Floats:
        owners, ids, weights = super()._on_gpu(framed).T
        rows = np.zeros((len(framed), self._width), np.float32)
        rows[owners.astype(int), ids.astype(int)] = weights
        return rows

    def _finish(self, row: Floats) -> Floats:
        row = np.maximum(row, 0)
        for _ in range(self._manifest["logarithms"]):
            row = np.log1p(row)
        return row

    def _query_row(self, text: str) -> Floats:
        if self._table is None:
            return super()._query_row(text)
        row, tokens = np.zeros_like(self._table), self._cut(text, True)[0].tokens
        row[tokens] = self._table[tokens]
        return np.asarray(row)

    @staticmethod
    def _sparse(row: Floats) -> Sparse:
        ids = np.flatnonzero(row > 0)
        return positive(ids, row[ids])

    def query(self, text: str) -> Sparse:
        return self._sparse(self._query_row(text))

    def documents(self, texts: Sequence[tuple[str, int]], windows: bool) -> list[Sparse]:
        def encode(group: Sequence[tuple[str, int]]) -> list[Sparse]:
            every = self._cuts([(text, 0) for text, _ in group], False, windows)
            owned = [(i, window) for i, cuts in enumerate(every) for window in cuts]
            largest: dict[int, Floats] = {}
            for start in range(0, len(owned), 64):  # a row is as wide as the vocabulary
                owners, batch = zip(*owned[start : start + 64], strict=True)
                for owner, row in zip(owners, self._rows(batch, False, gpu=self.runtime == "gpu"), strict=True):
                    largest[owner] = np.maximum(largest[owner], row) if owner in largest else row
            return list(map(self._sparse, largest.values()))

        size = 1 if self.runtime in GRAPHS else 64
        groups = [texts[start : start + size] for start in range(0, len(texts), size)]
        return [weights for group in on_every_core("encode", encode, groups) for weights in group]


class CrossEncoder(Model):
    kind = "cross"

    def __init__(self, name: str, export: Export, runtime: str) -> None:
        super().__init__(name, export, runtime)
        self.runtime  # noqa: B018  (a GPU starts now, and not within a search's deadline)

    def _prepare(self, export: Export) -> None:
        self._tokenizer.enable_truncation(self._manifest["limit"])

    @staticmethod
    def _tokens(pair: Any) -> tuple[list[int], int]:
        """Its tokens, and where the second text starts."""
        return pair.ids, pair.type_ids.count(0)

    def _on_graph(self, query: str, text: str) -> float:
        assert self._graph is not None
        return float(self._graph.run(*self._tokens(self._tokenizer.encode(query, text)))[-1])

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        if self.runtime in GRAPHS or not texts:
            longest_first = sorted(set(texts), key=len, reverse=True)  # so that the cores finish together
            scores = on_every_core("rerank", partial(self._on_graph, query), longest_first)
            return list(map(dict(zip(longest_first, scores, strict=True)).__getitem__, texts))
        if self._graph is None:
            rows = self._child.run([[query, text] for text in texts], True)
        else:
            pairs = map(self._tokens, self._tokenizer.encode_batch([(query, text) for text in texts]))
            rows = self._child.run_tokens(*zip(*pairs, strict=True))
        return [float(row[-1]) for row in rows]

    def _agrees(self, expected: Floats) -> bool:
        pairs = probes(self.kind, True) + probes(self.kind, False)
        error = np.abs([self._on_graph(*pair) for pair in pairs] - expected[:, -1])
        return bool(error.max() <= 0.05 * np.ptp(expected[:, -1]) + 1e-3)
