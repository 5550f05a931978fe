"""TREC's formats: topics, qrels and runs."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from hybrid_es.core.errors import InputError
from hybrid_es.evaluation.collection import Collection, Ranking, Run
from hybrid_es.readers.sources import UNDECODED, Row, file_source, is_undecoded, open_lines

_QRELS = {4: ("query_id", "iteration", "doc_id", "grade"), 3: ("query_id", "doc_id", "grade")}
_RUN = {6: ("query_id", "Q0", "doc_id", "rank", "score", "name")}
TOPIC = re.compile(r"<top(?:ic)?[\s>]", re.I)
_NUMBER = re.compile(r"""<num>\s*(?:Number:\s*)?([^\s<]+)|\bnumber=["']([^"']+)""", re.I)
_TITLE = re.compile(r"<(?:title|query)>\s*(?:Topic:)?([^<]*)", re.I)


def _rows(path: Path, layouts: Mapping[int, Sequence[str]], encoding: str | None) -> Iterator[Row]:
    """The first row chooses among the layouts, so that a later one with a field missing is not read another way."""
    with open_lines(file_source(path), encoding) as (_, lines):
        for number, line in enumerate(lines, 1):
            if not (line := line.strip()) or line.startswith("# "):
                continue
            cells = line.split()
            if is_undecoded(line):
                yield Row(number, {}, UNDECODED)
            elif names := layouts.get(len(cells)):
                layouts = {len(names): names}
                yield Row(number, dict(zip(names, cells, strict=True)))
            else:
                wanted = ", ".join(layouts[max(layouts)])
                yield Row(number, {}, f"a line of a file with no header has the fields {wanted}, not {line!r:.80}")


def qrels(path: Path, encoding: str | None) -> Iterator[Row]:
    return _rows(path, _QRELS, encoding)


def topics(path: Path, encoding: str | None) -> Iterator[Row]:
    """Each topic's title, from the classic form or from the XML of the Web track."""
    with open_lines(file_source(path), encoding) as (_, lines):
        text = "".join(lines)
    starts = [match.start() for match in TOPIC.finditer(text)]
    line = 1 + text.count("\n", 0, starts[0])
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        number, title = _NUMBER.search(topic := text[start:end]), _TITLE.search(topic)
        if not number or not title:
            yield Row(line, {}, f"the topic has no {'<title>' if number else '<num>'}")
        elif is_undecoded(title[1]):
            yield Row(line, {}, UNDECODED)
        else:  # TREC's topic 051 is 51 in its qrels
            id = re.sub(r"^0+(?=\d+$)", "", number[1]) if number[1] else number[2]
            yield Row(line, {"query_id": id, "text": html.unescape(title[1])})
        line += topic.count("\n")


def _token(id: str) -> str:
    """The format has no way to quote white space."""
    return re.sub(r"\s", lambda space: quote(space[0]), id)


def in_order(ranking: Ranking) -> Ranking:
    """Best first. Ties stay as they are."""
    return dict(sorted(ranking.items(), key=lambda pair: -pair[1]))


def read_run(path: Path, collection: Collection) -> Run:
    """In trec_eval's order: by score, with ties by id from last to first. The rank is not read."""
    known = {_token(id): id for id in (*collection.queries, *collection.documents)}
    run: dict[str, dict[str, float]] = {}
    for row in _rows(path, _RUN, None):
        if row.error:
            raise InputError(f"{path}, line {row.line}: {row.error}.")
        query, id, score = (row.values[name] for name in ("query_id", "doc_id", "score"))
        ranking, id = run.setdefault(known.get(query, query), {}), known.get(id, id)
        if id in ranking:
            raise InputError(f"{path}, line {row.line}: query {query!r:.80} has the document {id!r:.80} twice.")
        try:
            ranking[id] = float(score)
        except ValueError:
            ranking[id] = math.nan
        if not math.isfinite(ranking[id]):
            raise InputError(f"{path}, line {row.line}: the score {score!r:.40} is not a number.")
    return {query: in_order(dict(sorted(ranking.items(), reverse=True))) for query, ranking in run.items()}


def write_run(path: Path, run: Run, name: str) -> None:
    """Tools sort by score, each breaks ties its own way, and some read 32 bits. So a tie is lowered by a millionth."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for query, ranking in run.items():
            ceiling = math.inf
            for rank, (id, score) in enumerate(ranking.items(), 1):
                score = min(float(score), ceiling)
                ceiling = score - max(abs(score), 1e-3) * 1e-6
                file.write(f"{_token(query)} Q0 {_token(id)} {rank} {score:.10g} {name}\n")
