"""What an evaluation found."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_es.core.errors import InputError
from hybrid_es.core.files import write_json
from hybrid_es.evaluation import gate, trec
from hybrid_es.evaluation.collection import Collection, Run
from hybrid_es.evaluation.coverage import Coverage, texts, unjudged
from hybrid_es.evaluation.curves import Curves
from hybrid_es.evaluation.display import DIFFERENCE_HEADINGS, Shown, Table, difference_cells, frame
from hybrid_es.evaluation.measures import Scores
from hybrid_es.evaluation.report import report
from hybrid_es.evaluation.running import Latency
from hybrid_es.evaluation.significance import Difference, holm, interval, paired
from hybrid_es.index.handle import HybridIndex
from hybrid_es.index.options import Folder
from hybrid_es.readers.tables import write_csv

_EXTREMES = 5
_LABELLING_TEXT = 2000


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evaluation(Shown):
    """`scores[system][measure]` has a value for each query. Every other system is tested against `against`."""

    index: str
    collection: Collection
    coverage: Coverage
    runs: Mapping[str, Run]
    scores: Mapping[str, Mapping[str, Scores]]
    against: str
    latency: Mapping[str, Latency]
    curves: Curves | None = None
    excerpts: Mapping[str, str] = field(default_factory=dict)

    @property
    def measures(self) -> list[str]:
        return list(self.scores[self.against])

    @cached_property
    def means(self) -> dict[str, dict[str, float]]:
        """By system, then by measure."""
        return {name: {m: float(v.mean()) for m, v in scores.items()} for name, scores in self.scores.items()}

    @cached_property
    def intervals(self) -> dict[str, dict[str, tuple[float, float]]]:
        """Each mean's 95% confidence interval."""
        return {name: {m: interval(v) for m, v in scores.items()} for name, scores in self.scores.items()}

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """By system, then by measure. Each measure's p values are corrected for the number of systems."""
        others, reference = [name for name in self.scores if name != self.against], self.scores[self.against]
        tests = {m: holm({name: paired(self.scores[name][m], reference[m]) for name in others}) for m in self.measures}
        return {name: {measure: tests[measure][name] for measure in tests} for name in others}

    @cached_property
    def segments(self) -> dict[str, Evaluation]:
        """The same evaluation on each segment's queries. Empty if no query has a segment."""
        queries = self.collection.queries
        members: dict[str, dict[str, int]] = {}
        for place, (id, query) in enumerate(queries.items() if any(q.segment for q in queries.values()) else ()):
            members.setdefault(query.segment or "(none)", {})[id] = place
        return {segment: self._part(members[segment]) for segment in sorted(members)}

    def _part(self, places: Mapping[str, int]) -> Evaluation:
        columns = list(places.values())
        return Evaluation(
            index=self.index,
            collection=self.collection.only(places),
            coverage=self.coverage,
            runs=self.runs,
            scores={name: {m: v[columns] for m, v in scores.items()} for name, scores in self.scores.items()},
            against=self.against,
            latency={},
        )

    def gaps(self, system: str) -> dict[str, float]:
        """Each query's first measure under `system`, less that under `against`, from the largest win down."""
        ids, measure = list(self.collection.queries), self.measures[0]
        gaps = self.scores[system][measure] - self.scores[self.against][measure]
        return {ids[place]: float(gaps[place]) for place in np.argsort(-gaps, kind="stable")}

    def extremes(self, system: str) -> tuple[list[str], list[str]]:
        """The queries on which `system` wins by most, and those on which it loses by most."""
        gaps = self.gaps(system)
        return [id for id in gaps if gaps[id] > 0][:_EXTREMES], [id for id in reversed(gaps) if gaps[id] < 0][
            :_EXTREMES
        ]

    def tables(self) -> list[Table]:
        first = self.measures[0]
        means = [(name, *(f"{mean:.4f}" for mean in means.values())) for name, means in self.means.items()]
        spreads = [
            (
                name,
                "{:.3f} to {:.3f}".format(*intervals[first]),
                *((f"{time.median:.1f}", f"{time.p95:.1f}") if (time := self.latency.get(name)) else ("-", "-")),
            )
            for name, intervals in self.intervals.items()
        ]
        tables = [
            Table(f"{self.index} on {self.collection.name}", ("system", *self.measures), means),
            Table(f"{first}'s interval, and latency", ("system", "95% interval", "median ms", "p95 ms"), spreads),
        ]
        if self.differences:
            title = f"{first} against {self.against} (paired t-test, Holm's correction)"
            tested = [(name, *difference_cells(gaps[first])) for name, gaps in self.differences.items()]
            tables.append(Table(title, ("system", *DIFFERENCE_HEADINGS), tested))
        if self.segments:
            parts = [
                (segment, f"{len(part.collection):,}", *(f"{means[first]:.4f}" for means in part.means.values()))
                for segment, part in self.segments.items()
            ]
            tables.append(Table(f"{first} by segment", ("segment", "queries", *self.means), parts))
        return tables

    def notes(self) -> list[str]:
        notes, ids = self.coverage.notes(), self.collection.queries
        if empty := {name: count for name, run in self.runs.items() if (count := sum(not run.get(id) for id in ids))}:
            notes.append(f"Queries with no hits, which score 0: {', '.join(f'{n} {c:,}' for n, c in empty.items())}.")
        run, judgments = self.runs[self.against], self.collection.judgments
        own = sum(next(iter(run.get(id, ())), None) == id and id not in judgments[id] for id in ids)
        if own > len(ids) / 2:
            notes.append(f"{own:,} queries find the document with their own id first. Consider --exclude-self.")
        return notes

    def _figures(self) -> dict[str, Any]:
        tests = {n: {m: asdict(d) | {"verdict": d.verdict} for m, d in g.items()} for n, g in self.differences.items()}
        return {"systems": self.means, "intervals": self.intervals, "differences": tests}

    def to_dict(self) -> dict[str, Any]:
        return {
            **self._figures(),
            "against": self.against,
            "measures": self.measures,
            "segments": {name: {"queries": len(p.collection), **p._figures()} for name, p in self.segments.items()},
            "latency_ms": {name: asdict(latency) for name, latency in self.latency.items()},
            "coverage": asdict(self.coverage),
            "index": self.index,
            "collection": self.collection.name,
            "fingerprint": self.collection.fingerprint,
        }

    def to_frame(self) -> Any:
        """A DataFrame with a row for each system and a column for each measure."""
        return frame(({"system": name, **means} for name, means in self.means.items()), "system")

    def per_query_frame(self) -> Any:
        """A DataFrame with a row for each system and query."""
        rows = (
            {"system": name, "query_id": id, "query": query.text, "segment": query.segment}
            | {measure: values[place] for measure, values in scores.items()}
            for name, scores in self.scores.items()
            for place, (id, query) in enumerate(self.collection.queries.items())
        )
        return frame(rows, "system", "query_id")

    def write_runs(self, folder: Folder) -> dict[str, Path]:
        """Writes SYSTEM.trec for each system. Any tool that sorts it by score gets the order that we measured."""
        stems = {name: re.sub(r"[^\w.+@=-]+", "_", name) for name in self.runs}
        if len({stem.lower() for stem in stems.values()}) < len(stems):
            raise InputError(f"Two of the systems {', '.join(stems)} would share a file name. Rename one.")
        paths = {name: Path(folder, f"{stem}.trec") for name, stem in stems.items()}
        for name, path in paths.items():
            trec.write_run(prepared(path), self.runs[name], stems[name])
        return paths

    def write_report(self, path: Folder) -> None:
        """Writes one HTML file that needs nothing else."""
        prepared(path).write_text(report(self), "utf-8")

    def write_unjudged(self, path: Folder, index: HybridIndex, *, depth: int = 10) -> int:
        """Writes the systems' unjudged top hits as CSV, and counts them. With grades filled in, `load` reads it.

        It never overwrites a file, which may hold someone's labels.
        """
        check_unused(path)
        pool = unjudged(self.collection, list(self.runs.values()), depth)
        text, queries = texts(index, (id for _, id in pool), _LABELLING_TEXT), self.collection.queries
        rows = ((query, queries[query].text, id, "", text.get(id, "")) for query, id in pool)
        write_csv(prepared(path), ("query_id", "query", "doc_id", "grade", "document_text"), rows)
        return len(pool)

    def save_baseline(self, path: Folder) -> None:
        write_json(Path(path), self.to_dict())

    def check(
        self,
        *,
        floors: Mapping[str, float] | None = None,
        baseline: Folder | None = None,
        max_drop: float = gate.MAX_DROP,
    ) -> None:
        """Raises `GateError` if a mean is below its floor, or more than `max_drop` below the baseline's.

        A floor is named by a measure, such as "nDCG@10", or by a system and a measure, such as "bm25:R@100".
        """
        gate.enforce(gate.floors(self.collection, self.against, floors or {}, baseline, max_drop), self.means)


def prepared(path: Folder) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def check_unused(path: Folder) -> None:
    if Path(path).exists():
        raise InputError(f"{path} exists, and may hold labels. Move it, or choose another name.")
