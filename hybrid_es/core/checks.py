"""Checks on the numbers that callers pass."""

from __future__ import annotations

from numbers import Real
from typing import Any

from hybrid_es.core.errors import InputError


def check_range(name: str, value: Any, low: float, high: float, *, whole: bool = False) -> None:
    kind = hasattr(value, "__index__") if whole else isinstance(value, Real)
    if isinstance(value, bool) or not kind or not low <= value <= high:
        number = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {number} from {low:,} to {high:,}, not {value!r:.40}.")
