"""All of one index's encoders, behind one call for documents."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hybrid_es.core.analysis import analyzer
from hybrid_es.core.documents import Document, field_text
from hybrid_es.core.encoding import NO_WEIGHTS, NO_WINDOWS, Encoding, Floats, Sparse, Windows, digest_of, term_ids, unit
from hybrid_es.core.errors import InputError, ModelError
from hybrid_es.core.settings import ModelRef, Settings
from hybrid_es.encoders.models import DenseModel, SparseModel, positive
from hybrid_es.encoders.protocols import DenseEncoder, SparseEncoder

ModelChoice = str | os.PathLike[str] | DenseEncoder | SparseEncoder | None


class _Custom:
    def __init__(self, encoder: Any) -> None:
        if not isinstance(getattr(encoder, "name", None), str) or not hasattr(encoder, "encode"):
            raise InputError(
                f"A model is a name, a folder, or an object with `name` and `encode`, not {encoder!r:.80}."
            )
        self._encoder = encoder
        self.ref = ModelRef(encoder.name, encoder.name, custom=True)

    def again(self) -> Self:
        return self

    def _encode(self, texts: Sequence[str], query: bool) -> Any:
        rows = self._encoder.encode(texts, query=query)
        if len(rows) != len(texts):
            raise ModelError(f'"{self.ref.name}" gave {len(rows)} encodings for {len(texts)} texts.')
        return rows


class CustomDense(_Custom):
    def _vectors(self, texts: Sequence[str], query: bool) -> Floats:
        rows = np.asarray(self._encode(texts, query), np.float32)
        if rows.ndim != 2 or not np.isfinite(rows).all():
            raise ModelError(f'"{self.ref.name}" must give one vector of finite numbers for each text.')
        return unit(rows)

    def query(self, text: str) -> Floats:
        return np.asarray(self._vectors([text], True)[0])

    def documents(self, texts: Sequence[tuple[str, int]], windows: bool) -> list[Windows]:
        rows = self._vectors([text for text, _ in texts], False)
        return [Windows(row[None], np.array([[0, len(text)]])) for row, (text, _) in zip(rows, texts, strict=True)]


class CustomSparse(_Custom):
    def _weights(self, texts: Sequence[str], query: bool) -> list[Sparse]:
        rows = self._encode(texts, query)
        if any(not 0 <= id < 1 << 24 for row in rows for id in row):
            raise ModelError(f'"{self.ref.name}" must give vocabulary ids from 0 to {(1 << 24) - 1}.')
        return [positive(np.fromiter(row, np.int64), np.fromiter(row.values(), np.float32)) for row in rows]

    def query(self, text: str) -> Sparse:
        return self._weights([text], True)[0]

    def documents(self, texts: Sequence[tuple[str, int]], windows: bool) -> list[Sparse]:
        return self._weights([text for text, _ in texts], False)


def load(leg: str, choice: ModelChoice, runtime: str, revision: str | None = None) -> Any:
    if choice is None:
        return None
    if isinstance(choice, str | os.PathLike):
        return (DenseModel if leg == "dense" else SparseModel).load(choice, revision=revision, runtime=runtime)
    return (CustomDense if leg == "dense" else CustomSparse)(choice)


def load_saved(index: str, leg: str, saved: ModelRef | None, choice: ModelChoice, runtime: str) -> Any:
    """The index's own model, from `choice` if one is given. Any other model is refused."""
    if choice is None and saved is not None and saved.custom:
        raise ModelError(f'Index "{index}" was built with your own encoder, "{saved.name}". Pass it as {leg}=.')
    pinned = saved is not None and choice in (None, saved.name)
    model = load(leg, saved.name, runtime, saved.revision) if saved and pinned else load(leg, choice, runtime)
    if model is not None and (saved is None or model.ref.fingerprint != saved.fingerprint):
        other = "what that name holds now" if pinned else model.ref.name
        raise ModelError(
            f'Index "{index}" was built with {saved.name if saved else f"no {leg} model"}, not {other}. '
            f"To change its model, run: hybrid-es reindex {index} --{leg} {model.ref.name}"
        )
    return model


class Text(NamedTuple):
    """What is encoded of a document. `heading` is the length of its first field, if others follow."""

    digest: bytes
    text: str
    heading: int


class Encoders:
    def __init__(
        self, settings: Settings, dense: DenseModel | CustomDense | None, sparse: SparseModel | CustomSparse | None
    ) -> None:
        self._settings = settings
        self.dense, self.sparse = dense, sparse
        self.custom = any(isinstance(model, _Custom) for model in (dense, sparse))

    def under(self, settings: Settings) -> Encoders:
        return Encoders(settings, self.dense, self.sparse)

    def text(self, document: Document) -> Text:
        parts = [field_text(document, field) for field in self._settings.embedded_fields]
        digest = digest_of("\x1f".join(parts), self._settings.fingerprint)
        return Text(digest, " ".join(filter(None, parts)), len(parts[0]) if any(parts[1:]) else 0)

    def encode(self, texts: Sequence[Text]) -> dict[bytes, bytes]:
        """Packed encodings by digest. A blank text gets an empty one."""
        packed = {text.digest: Encoding().pack() for text in texts if not text.text.strip()}
        unique = {text.digest: (text.text, text.heading) for text in texts if text.digest not in packed}
        if work := list(unique.values()):
            windows = self._settings.windows
            dense = self.dense.documents(work, windows) if self.dense else [NO_WINDOWS] * len(work)
            sparse = self.sparse.documents(work, windows) if self.sparse else [NO_WEIGHTS] * len(work)
            for digest, (text, _), vectors, weights in zip(unique, work, dense, sparse, strict=True):
                packed[digest] = Encoding(vectors, weights, self.terms(text)).pack()
        return packed

    def terms(self, text: str) -> Sparse:
        """Hashed term counts, for comparing documents by their words without fetching them."""
        counts = Counter(analyzer(self._settings.language).terms(text))
        return Sparse(term_ids(counts), np.minimum(np.fromiter(counts.values(), np.float32, len(counts)), 2048))
