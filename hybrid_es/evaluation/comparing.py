"""`compare`: several models on the same documents and queries, by relevance, speed and size."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

from hybrid_es.core.errors import InputError
from hybrid_es.encoders import suite
from hybrid_es.evaluation import scratch
from hybrid_es.evaluation.collection import Collection, Run
from hybrid_es.evaluation.coverage import cover
from hybrid_es.evaluation.display import Shown, Table, frame
from hybrid_es.evaluation.evaluating import TIMED, score_all, with_excerpts
from hybrid_es.evaluation.measures import choose_measures
from hybrid_es.evaluation.report import SHOWN
from hybrid_es.evaluation.results import Evaluation
from hybrid_es.evaluation.running import Latency, Runner
from hybrid_es.index.handle import HybridIndex, Progress
from hybrid_es.index.options import Connection, Folder

_MEASURES = ("nDCG@10", "R@100", "MRR@10")


@dataclass(frozen=True)
class Cost:
    """`vectors_mb` is the local vectors' size on disk. Indexing is timed with the model already loaded."""

    leg: str
    runtime: str
    documents_per_second: float
    vectors_mb: float


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    """`evaluation` has the systems "bm25", and "MODEL" and "bm25+MODEL" for each model."""

    evaluation: Evaluation
    costs: Mapping[str, Cost]
    documents: int

    def tables(self) -> list[Table]:
        rows = [
            (m, c.leg, c.runtime, f"{c.documents_per_second:,.0f}", f"{c.vectors_mb:,.1f}")
            for m, c in self.costs.items()
        ]
        headings = ("model", "leg", "runtime", "documents/s", "vectors MB")
        return [*self.evaluation.tables(), Table(f"Indexing {self.documents:,} documents", headings, rows)]

    def notes(self) -> list[str]:
        return self.evaluation.notes()

    def to_dict(self) -> dict[str, Any]:
        costs = {model: asdict(cost) for model, cost in self.costs.items()}
        return {**self.evaluation.to_dict(), "models": costs, "documents": self.documents}

    def to_frame(self) -> Any:
        """A DataFrame with a row for each model: its hybrid's measures and latency, and its costs."""
        means, latency = self.evaluation.means, self.evaluation.latency
        rows = (
            {"model": model, **means[f"bm25+{model}"], "median_ms": latency[f"bm25+{model}"].median, **asdict(cost)}
            for model, cost in self.costs.items()
        )
        return frame(rows, "model")


def _sample(index: HybridIndex, collection: Collection, size: int) -> set[str]:
    """Every judged document, and others drawn at random to make up `size`."""
    judged, ids = collection.documents, [id for id, _ in index.export()]
    others = [id for id in ids if id not in judged]
    room = size - (len(ids) - len(others))
    return judged | set(random.Random(0).sample(others, min(max(room, 0), len(others))))


def _labels(models: list[tuple[str, str]]) -> list[str]:
    """A model's last name, where that tells it from the others."""
    short = [Path(name).name for _, name in models]
    return [
        last if [*short, "bm25"].count(last) == 1 else f"{leg}:{name}"
        for last, (leg, name) in zip(short, models, strict=True)
    ]


def compare(
    index: HybridIndex,
    collection: Collection,
    *,
    dense: Sequence[Folder] = (),
    sparse: Sequence[Folder] = (),
    measures: Sequence[str] | None = None,
    documents: int | None = None,
    runtime: str = "auto",
    progress: Progress | None = None,
    url: str | None = None,
    **connection: Unpack[Connection],
) -> Comparison:
    """Indexes a scratch copy with each model, and scores it alone and with BM25, against the first model's hybrid.

    The index's own dense model comes first, unless it is listed. `index` is only read. The copies are embedded, unless
    a server is given. `documents` limits them to the judged documents and a random sample of the rest, which raises
    every score.
    """
    if isinstance(dense, str) or isinstance(sparse, str) or not (dense or sparse):
        raise InputError("compare needs a list of dense models, of sparse models, or of both.")
    chosen = choose_measures(measures or _MEASURES, collection)
    scratch.check_copyable(index, collection)
    coverage, size = cover(index, collection), max(SHOWN, *(measure.cutoff for measure in chosen))
    models = list(dict.fromkeys([*(("dense", str(m)) for m in dense), *(("sparse", str(m)) for m in sparse)]))
    # All are loaded first, so that a wrong name costs no waiting, and held, so that each copy finds its own ready.
    loaded = [suite.load(leg, name, runtime) for leg, name in models]
    own = index.settings.dense
    if own and not own.custom and all(model.ref.fingerprint != own.fingerprint for model in loaded):
        models, loaded = [("dense", own.name), *models], [suite.load("dense", own.name, runtime), *loaded]
    only = None if documents is None else _sample(index, collection, documents)
    runs: dict[str, Run] = {}
    latency: dict[str, Latency] = {}
    costs: dict[str, Cost] = {}
    for label, (leg, name), model in zip(_labels(models), models, loaded, strict=True):
        with scratch.scratch(index, url, connection, runtime=runtime, **{"dense": None, leg: name}) as (copy, folder):
            started = time.perf_counter()
            added = copy.add(scratch.documents(index, only), progress=progress).added
            speed = added / (time.perf_counter() - started)
            copy.sync()
            runner = Runner(copy, collection)
            systems = {"bm25": {"legs": ["bm25"]}, label: {"legs": [leg]}, f"bm25+{label}": {}}
            for system in [system for system in systems if system not in runs]:
                runs[system], latency[system] = (
                    runner.run(systems[system], size),
                    runner.latency(systems[system], TIMED),
                )
            copy.close()
            stored = sum(path.stat().st_size for path in (folder / "vectors").rglob("*") if path.is_file())
            costs[label] = Cost(leg, model.runtime, speed, stored / 1e6)
    evaluation = Evaluation(
        index=index.name,
        collection=collection,
        coverage=coverage,
        runs=runs,
        scores=score_all(collection, runs, chosen),
        against=f"bm25+{next(iter(costs))}",
        latency=latency,
    )
    return Comparison(with_excerpts(evaluation, index), costs, added)
