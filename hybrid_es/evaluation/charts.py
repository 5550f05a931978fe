"""The report's charts, as SVG. Colours come from the page's style sheet, by class."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from hybrid_es.evaluation.display import tag

_MOST_BARS = 500


def _svg(width: int, height: int, label: str, *parts: Element) -> Element:
    return tag("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def _text(text: str, x: float, y: float, anchor: str = "middle", kind: str | None = None) -> Element:
    return tag("text", text, x=x, y=y, text_anchor=anchor, class_=kind)


def _ticks(low: float, high: float) -> list[float]:
    """A few round values, from at most `low` to at least `high`."""
    step = next(step for step in (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if (high - low) / step <= 5)
    first = math.floor(low / step + 1e-9)
    return [round(n * step, 3) for n in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


class _Axis:
    """A vertical scale, with a rule at each tick."""

    def __init__(self, low: float, high: float, bottom: int, left: int, right: int) -> None:
        self._ticks, self._bottom = _ticks(low, high), bottom
        self.parts = []
        for tick in self._ticks:
            rule = tag("line", x1=left, x2=right, y1=self(tick), y2=self(tick), class_="rule")
            self.parts += [rule, _text(f"{tick:g}", left - 8, self(tick) + 4, "end", "tick")]

    def __call__(self, value: float) -> float:
        low, high = self._ticks[0], self._ticks[-1]
        return self._bottom - (value - low) / (high - low) * (self._bottom - 14)


def system_bars(label: str, means: Mapping[str, tuple[float, float, float]], marked: str) -> Element:
    """A bar from zero for each mean, with a whisker over its interval."""
    ticks, height = _ticks(0, max(high for _, _, high in means.values())), 32 * len(means)
    left = min(16 + 8 * max(map(len, means)), 360)
    scale = (900 - left) / ticks[-1]
    parts = []
    for tick in ticks:
        x = left + tick * scale
        parts += [
            tag("line", x1=x, x2=x, y1=0, y2=height, class_="rule"),
            _text(f"{tick:g}", x, height + 16, kind="tick"),
        ]
    for row, (name, (mean, low, high)) in enumerate(means.items()):
        y, kind = 32 * row + 16, "marked" if name == marked else "plain"
        hint = tag("title", f"{name}: {mean:.4f}, from {low:.3f} to {high:.3f}")
        parts += [
            _text(name if len(name) <= 43 else "…" + name[-42:], left - 10, y + 4, "end"),
            tag("rect", hint, x=left, y=y - 10, width=mean * scale, height=20, rx=2, class_=kind),
            tag(
                "path",
                d=f"M{left + low * scale:.1f} {y - 5}v10m0 -5H{left + high * scale:.1f}m0 -5v10",
                class_="whisker",
            ),
            _text(f"{mean:.4f}", left + high * scale + 8, y + 4, "start"),
        ]
    return _svg(960, height + 22, label, *parts)


def query_bars(label: str, gaps: Sequence[tuple[str, float]]) -> Element:
    """A bar for each query, in the order given. Of very many, it shows evenly spaced ones, the two ends among them."""
    count = min(len(gaps), _MOST_BARS)
    shown = [gaps[round(n * (len(gaps) - 1) / max(count - 1, 1))] for n in range(count)]
    axis = _Axis(min(0, *(gap for _, gap in shown)), max(0, *(gap for _, gap in shown)), 206, 50, 950)
    step, parts = 900 / count, axis.parts
    for place, (query, gap) in enumerate(shown):
        box = {"x": 50 + place * step, "y": min(axis(gap), axis(0)), "height": abs(axis(gap) - axis(0))}
        hint, width = tag("title", f"{gap:+.3f}  {query:.200}"), step * 0.8 if step > 4 else step
        parts.append(tag("rect", hint, **box, width=width, class_="win" if gap > 0 else "loss"))
    return _svg(960, 220, label, *parts)


def curve(label: str, across: str, points: Mapping[str, float], reference: tuple[str, float]) -> Element:
    """The points evenly spaced, with a dashed line at the reference's mean."""
    values, (name, level) = list(points.values()), reference
    axis, step = _Axis(min(level, *values), max(level, *values), 210, 50, 460), 380 / (len(points) - 1)
    places = [(65 + n * step, axis(value)) for n, value in enumerate(values)]
    parts = [
        *axis.parts,
        tag("line", x1=50, x2=460, y1=axis(level), y2=axis(level), class_="reference"),
        _text(f"dashed: {name:.30}", 460, 252, "end", "tick"),
        tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in places), class_="curve"),
        _text(across, 50, 252, "start", "tick"),
    ]
    for (x, y), (key, value) in zip(places, points.items(), strict=True):
        dot = tag("circle", tag("title", f"{across} {key}: {value:.4f}"), cx=x, cy=y, r=4, class_="marked")
        parts += [dot, _text(key, x, 232, kind="tick")]
    return _svg(470, 260, label, *parts)
