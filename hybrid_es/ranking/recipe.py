"""A recipe: everything that turns the legs' candidates into one order. It can be saved with an index."""

from __future__ import annotations

from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any

from hybrid_es.core.checks import check_range
from hybrid_es.core.errors import InputError
from hybrid_es.core.settings import Settings
from hybrid_es.ranking.fusion import RRF, Fusion, Weighted

MAX_DEPTH = 10_000
_BEST_WEIGHTS = {"bm25": 0.25, "dense": 0.75, "sparse": 0.5}  # coverage makes up the rest of what the words say


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """A second pass, with each leg's query moved toward the fused top `documents`.

    `dense` weighs their mean vector against the query's own, for the sparse leg too. BM25 gains their heaviest
    `terms`, which together get the share `lexical` of its query's weight. With those come their `variants` of the
    query's words, at up to that weight each. `pairs` weighs each two neighbouring query words as a phrase. `usage`
    weighs what the query's words mean in this corpus, which is read from the vectors of the candidates that hold them.
    """

    documents: int = 5
    dense: float = 1.0
    terms: int = 16
    lexical: float = 0.3
    variants: float = 0.5
    pairs: float = 0.0
    usage: float = 1.0

    def __post_init__(self) -> None:
        check_range("Feedback's documents", self.documents, 1, 50, whole=True)
        check_range("Feedback's dense", self.dense, 0, 100)
        check_range("Feedback's terms", self.terms, 0, 100, whole=True)
        check_range("Feedback's lexical", self.lexical, 0, 0.95)
        check_range("Feedback's variants", self.variants, 0, 100)
        check_range("Feedback's pairs", self.pairs, 0, 100)
        check_range("Feedback's usage", self.usage, 0, 100)


@dataclass(frozen=True, kw_only=True)
class Smoothing:
    """Each of the `top` candidates takes the share `weight` of its score from its nearest `neighbours`.

    It also gains for each query term that it holds: the share `coverage` of the top score for the rarest, and less for
    commoner ones. A term that it lacks counts as far as its neighbours hold it, or it holds a variant from feedback.
    """

    top: int = 60
    neighbours: int = 8
    weight: float = 0.38
    coverage: float = 0.5

    def __post_init__(self) -> None:
        check_range("Smoothing's top", self.top, 2, 500, whole=True)
        check_range("Smoothing's neighbours", self.neighbours, 1, 100, whole=True)
        check_range("Smoothing's weight", self.weight, 0, 1)
        check_range("Smoothing's coverage", self.coverage, 0, 100)


@dataclass(frozen=True)
class Recipe:
    """`identifiers` puts a document with the query's part number or code first. `depth` is the default depth."""

    fusion: Fusion = field(default_factory=RRF)
    _: KW_ONLY
    feedback: Feedback | None = None
    smoothing: Smoothing | None = None
    identifiers: bool = True
    depth: int = 100

    def __post_init__(self) -> None:
        if not callable(getattr(self.fusion, "fuse", None)):
            raise InputError(
                f'fusion must be "best", a Recipe, RRF(), Weighted() or have `fuse`, not {self.fusion!r:.80}.'
            )
        check_range("depth", self.depth, 1, MAX_DEPTH, whole=True)

    def to_dict(self) -> dict[str, Any]:
        if type(self.fusion) not in (RRF, Weighted):
            raise InputError("Only a recipe that fuses by RRF or Weighted can be saved.")
        plain = asdict(self)
        return {"method": type(self.fusion).__name__.lower(), **plain.pop("fusion"), **plain}

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> Recipe:
        """Reads `to_dict`'s form, such as {"method": "rrf", "k": 20}. What is left out takes its default."""
        rest = dict(plain)
        own: dict[str, Any] = {
            name: rest.pop(name) for name in ("feedback", "smoothing", "identifiers", "depth") if name in rest
        }
        if (method := rest.pop("method", "rrf")) not in ("rrf", "weighted"):
            raise InputError(f"A recipe's method is 'rrf' or 'weighted', not {method!r:.40}.")
        try:
            for name, kind in (("feedback", Feedback), ("smoothing", Smoothing)):
                own[name] = None if own.get(name) is None else kind(**own[name])
            return cls((RRF if method == "rrf" else Weighted)(**rest), **own)
        except TypeError as error:
            raise InputError(f"The recipe is not valid: {error}.") from None


def best(settings: Settings) -> Recipe:
    """What `fusion="best"` means on this index.

    Expansion and smoothing know only the embedded fields' words. Where BM25 may read others, they would undo its work.
    """
    embedded = set(settings.embedded_fields)
    if settings.bm25_query or not all({field, field.rpartition(".")[0]} & embedded for field in settings.boosts):
        return Recipe(Weighted(), feedback=Feedback(lexical=0))
    weights = {leg: _BEST_WEIGHTS[leg] for leg in settings.legs}
    return Recipe(Weighted(weights), feedback=Feedback(), smoothing=Smoothing())
