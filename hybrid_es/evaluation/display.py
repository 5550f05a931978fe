"""Results as tables: for a terminal, a notebook, a page or a DataFrame."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, tostring

from hybrid_es.core.errors import HybridError
from hybrid_es.evaluation.significance import Difference

DIFFERENCE_HEADINGS = ("difference", "95% interval", "wins", "losses", "p", "verdict")


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def difference_cells(gap: Difference) -> tuple[str, ...]:
    p = f"{gap.p:.3f}" if gap.p >= 0.001 else "<0.001"
    return f"{gap.mean:+.4f}", f"{gap.low:+.4f} to {gap.high:+.4f}", str(gap.wins), str(gap.losses), p, gap.verdict


def extra(module: str) -> Any:
    """Imports a package that the extra of the same name installs."""
    try:
        return import_module(module)
    except ImportError:
        name = module.replace("_", "-")
        raise HybridError(f"This needs {module}. Install it with: pip install 'hybrid-es[{name}]'") from None


def frame(rows: Iterable[Mapping[str, Any]], *keys: str) -> Any:
    return extra("pandas").DataFrame(list(rows)).set_index(list(keys))


def tag(name: str, /, *children: Element | str, **attributes: object) -> Element:
    """A string is always text, never markup. In an attribute's name `_` stands for `-`, and is dropped at the end."""
    plain = {k: f"{v:.1f}" if isinstance(v, float) else str(v) for k, v in attributes.items() if v is not None}
    element = Element(name, {key.rstrip("_").replace("_", "-"): value for key, value in plain.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def to_html(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")


def html_table(table: Table) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in table.headings)))
    rows = (tag("tr", tag("th", row[0], scope="row"), *(tag("td", cell) for cell in row[1:])) for row in table.rows)
    return tag("table", tag("caption", table.title), head, tag("tbody", *rows))


def _text_table(table: Table) -> str:
    rows = [table.headings, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([table.title, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])


class Shown(ABC):
    """A result that prints, and displays in a notebook, as its tables and notes."""

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""

    def __repr__(self) -> str:
        return "\n\n".join([*map(_text_table, self.tables()), "\n".join(self.notes())])

    def _repr_html_(self) -> str:
        return to_html(tag("div", *map(html_table, self.tables()), *(tag("p", note) for note in self.notes())))
