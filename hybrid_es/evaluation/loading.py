"""`load`: a collection from a BEIR folder, from files, or from `ir_datasets`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from hybrid_es.core.errors import InputError
from hybrid_es.evaluation import records, trec
from hybrid_es.evaluation.collection import Collection
from hybrid_es.evaluation.display import extra
from hybrid_es.index.options import Folder
from hybrid_es.readers.sources import file_source, open_lines
from hybrid_es.readers.tables import Row, find_column, is_json, read_table

IR_DATASETS = "irds:"
_JUDGMENT_COLUMNS = (*records.QUERY_ID, *records.QUERY, *records.DOCUMENT, *records.GRADE)
_QUERY_COLUMNS = (*records.OWN_ID, *records.OWN_TEXT)


def _rows(path: Path, encoding: str | None, *, judgments: bool) -> Iterator[Row]:
    """A file that is not JSON or CSV, and has no header, is in a TREC format, or has a query's id and text."""
    columns, source = _JUDGMENT_COLUMNS if judgments else _QUERY_COLUMNS, file_source(path)
    with open_lines(source, encoding) as (head, _):
        as_json = is_json(source, head)
    if not judgments and not as_json and any(trec.TOPIC.match(line.lstrip()) for line in head):
        return trec.topics(path, encoding)
    lines = ([cell.strip('"') for cell in re.split(r"\s*[,;\t|]\s*", line.strip()) if cell] for line in head)
    headed = any(
        sum(bool(find_column([cell], *columns)) for cell in cells[:99]) >= min(len(cells), 2) > 0 for cells in lines
    )
    if as_json or headed or source.format == "csv":
        return read_table(path, expect=columns, encoding=encoding)
    return trec.qrels(path, encoding) if judgments else read_table(path, columns=("qid", "text"), encoding=encoding)


def _files(folder: Path) -> dict[str, Path]:
    """By name, without the suffixes."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {path.name.split(".")[0].lower(): path for path in paths if path.is_file() and path.name[0] != "."}


def splits(source: Folder) -> list[str]:
    """The splits of a BEIR folder. Any other source has none."""
    return list(_files(Path(source).expanduser() / "qrels"))


def _beir(folder: Path, split: str) -> Path:
    if not (files := _files(folder / "qrels")):
        raise InputError(f"{folder} is not a BEIR folder: it has no qrels/{split}.tsv. Or give a file of judgments.")
    if split.lower() not in files:
        raise InputError(f"{folder} has no split {split!r}. Choose from: {', '.join(files)}.")
    return files[split.lower()]


def _from_ir_datasets(name: str, gathering: records.Gathering) -> None:
    library = extra("ir_datasets")
    try:
        dataset = library.load(name)
    except KeyError:
        raise InputError(f"ir_datasets has no dataset {name!r}. Names look like beir/scifact/test.") from None
    if not (dataset.has_queries() and dataset.has_qrels()):
        raise InputError(f"The dataset {name!r} has no queries or no judgments. Name a split, such as {name}/test.")
    try:
        queries = [query._asdict() | {"query": query.default_text()} for query in dataset.queries_iter()]
        judgments = [qrel._asdict() for qrel in dataset.qrels_iter()]
    except (OSError, RuntimeError) as error:
        raise InputError(f"ir_datasets could not fetch {name!r}: {error}") from None
    gathering.add_queries(Path(name), map(Row, range(1, len(queries) + 1), queries))
    gathering.add_judgments(Path(name), map(Row, range(1, len(judgments) + 1), judgments))


def load(
    source: Folder,
    *more: Folder,
    split: str | None = None,
    queries: Folder | None = None,
    segment: str | None = None,
    encoding: str | None = None,
) -> Collection:
    """`source` is a BEIR folder, a file of judgments, or "irds:NAME". `more` are further files of judgments.

    `split` is a BEIR folder's, by default "test". `queries` is the file of queries, where the judgments hold only
    their ids. `segment` names the column to split results by. A bad row is refused with its line and the cause.
    """
    gathering, path = records.Gathering(segment or "segment"), Path(source).expanduser()
    files, name = [Path(file).expanduser() for file in more], path.name
    if path.is_dir():
        files.insert(0, _beir(path, split or "test"))
        queries, name = queries or _files(path).get("queries"), f"{path.resolve().name}/{split or 'test'}"
    elif str(source).startswith(IR_DATASETS):
        _from_ir_datasets(name := str(source).removeprefix(IR_DATASETS), gathering)
    else:
        files.insert(0, file_source(path).path)
    if split and not path.is_dir():
        raise InputError(f"Only a BEIR folder has splits, and {source} is not one.")
    if queries is not None:
        gathering.add_queries(Path(queries), _rows(Path(queries), encoding, judgments=False))
    for file in files:
        gathering.add_judgments(file, _rows(file, encoding, judgments=True))
    if not any(gathering.judgments.values()):
        raise InputError(f"{files[0] if files else source} holds no judgments.")
    if not gathering.queries:
        raise InputError(f"{queries or source} holds no query's text. Give a file of queries with --queries.")
    if segment and not any(query.segment for query in gathering.queries.values()):
        raise InputError(f"No query has a value for {segment!r}, so there are no segments.")
    return Collection(gathering.queries, gathering.judgments, name=name)
