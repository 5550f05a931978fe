"""The CI gate: floors, and the drop from a saved baseline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import orjson

from hybrid_es.core.checks import check_range
from hybrid_es.core.errors import HybridError, InputError
from hybrid_es.evaluation.collection import Collection
from hybrid_es.evaluation.measures import Measure
from hybrid_es.index.options import Folder

Means = Mapping[str, Mapping[str, float]]
MAX_DROP = 0.005


class GateError(HybridError):
    """Relevance is below a floor, or has dropped too far from the baseline."""

    def __init__(self, failures: list[str]) -> None:
        super().__init__("The gate failed. " + " ".join(failures))
        self.failures = failures


@dataclass(frozen=True)
class Floor:
    """The least that a system's mean may be. `why` completes the sentence "... is below"."""

    system: str
    measure: str
    value: float
    why: str

    @classmethod
    def of(cls, name: str, value: float, system: str) -> Floor:
        """`name` is a measure, or "SYSTEM:MEASURE"."""
        named, _, measure = name.rpartition(":")
        check_range(f"The floor of {name}", value, 0, 1)
        return cls(named or system, str(Measure.parse(measure)), value, f"the floor of {value:g}")

    def failure(self, means: Means) -> str | None:
        if (mean := means.get(self.system, {}).get(self.measure)) is None:
            raise InputError(
                f"The gate needs {self.measure} of {self.system!r}, which was not measured. The systems are "
                f"{', '.join(means)}, and the measures {', '.join(next(iter(means.values())))}."
            )
        passed = mean >= self.value - 1e-12
        return None if passed else f"{self.system}'s {self.measure} is {mean:.4f}, below {self.why}."


def _baseline_floor(path: Path, fingerprint: str, system: str, max_drop: float) -> Floor:
    """The floor that a saved evaluation sets, on its first measure."""
    check_range("max_drop", max_drop, 0, 1)
    try:
        saved = orjson.loads(path.read_text("utf-8-sig"))
        measure, judgments = saved["measures"][0], saved["fingerprint"]
        mean = float(saved["systems"][system][measure])
    except OSError as error:
        raise InputError(f"Cannot read the baseline {path}: {error.strerror}. Make one with --save-baseline.") from None
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} is not a saved evaluation of {system!r}. Make one with --save-baseline.") from None
    if judgments != fingerprint:
        raise InputError(
            f"The baseline {path} was measured on other queries, filters or judgments, so the figures cannot be "
            "compared. Save a new one."
        )
    return Floor(system, measure, mean - max_drop, f"the baseline of {mean:.4f} by more than {max_drop:g}")


def floors(
    collection: Collection, system: str, named: Mapping[str, float], baseline: Folder | None, max_drop: float
) -> list[Floor]:
    saved = [] if baseline is None else [_baseline_floor(Path(baseline), collection.fingerprint, system, max_drop)]
    return [*(Floor.of(name, value, system) for name, value in named.items()), *saved]


def enforce(floors: list[Floor], means: Means) -> None:
    if failures := [failure for floor in floors if (failure := floor.failure(means))]:
        raise GateError(failures)
