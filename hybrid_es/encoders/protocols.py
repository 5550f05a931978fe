"""What users implement to bring their own model. Each may be called from several threads at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from numpy.typing import ArrayLike


class DenseEncoder(Protocol):
    """`name` is saved with the index: change it whenever the vectors would change."""

    @property
    def name(self) -> str: ...

    def encode(self, texts: Sequence[str], *, query: bool) -> ArrayLike:
        """One vector a text. They are compared by cosine."""


class SparseEncoder(Protocol):
    """`name` is saved with the index: change it whenever the weights would change."""

    @property
    def name(self) -> str: ...

    def encode(self, texts: Sequence[str], *, query: bool) -> Sequence[Mapping[int, float]]:
        """Vocabulary id to weight, for each text. Weights that are not positive and finite are dropped."""


class Reranker(Protocol):
    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """One score a text; higher is better."""
