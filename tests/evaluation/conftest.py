import json

import pytest

from hybrid_es import HybridIndex
from hybrid_es.evaluation import Collection, Query, evaluate
from tests.support import PETS

DOCUMENTS = [
    *PETS,
    {"id": "twin-a", "title": "Pumps", "text": "A pump moves water.", "kind": "tool", "year": 2020},
    {"id": "twin-b", "title": "Pumps", "text": "A pump moves water.", "kind": "tool", "year": 2021},
    {"id": "twin-c", "title": "Pumps", "text": "A pump moves water.", "kind": "tool", "year": 2022},
    {"id": "belt", "title": "Belts", "text": "Fit the drive belt KX-4417.", "kind": "tool", "year": 2023},
]
QUERIES = {
    "bark": Query("bark", segment="words"),
    "feline": Query("feline happiness", segment="meaning"),
    "pump": Query("water pump", segment="words"),
    "part": Query("pump KX-4417"),
    "spare": Query("never judged"),
}
JUDGMENTS = {
    "bark": {"oak": 2, "dog": 1, "tax": 0},
    "feline": {"cat": 1, "lion": 1},
    "pump": {"twin-a": 3, "twin-b": 1},
    "part": {"belt": 1},
}


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture(scope="session")
def shop(shop_folder, dense_model):
    """An embedded index that no test changes."""
    with HybridIndex.create("shop", data_dir=shop_folder, follow=False) as index:
        index.add(DOCUMENTS)
        yield index


@pytest.fixture(scope="session")
def judged():
    return Collection(QUERIES, JUDGMENTS)


@pytest.fixture(scope="session")
def result(shop, judged):
    return evaluate(shop, judged)


@pytest.fixture
def beir(tmp_path):
    """beir(queries, test=judgments, ...) writes a BEIR folder."""

    def beir(queries=QUERIES, **splits):
        folder = tmp_path / "beir"
        (folder / "qrels").mkdir(parents=True, exist_ok=True)
        lines = (json.dumps({"_id": id, "text": getattr(query, "text", query)}) for id, query in queries.items())
        (folder / "queries.jsonl").write_text("\n".join(lines))
        (folder / "corpus.jsonl").write_text("\n".join(map(json.dumps, DOCUMENTS)))
        for split, judgments in (splits or {"test": JUDGMENTS}).items():
            rows = (f"{query}\t{id}\t{grade}" for query, grades in judgments.items() for id, grade in grades.items())
            (folder / "qrels" / f"{split}.tsv").write_text("\n".join(["query-id\tcorpus-id\tscore", *rows]))
        return folder

    return beir


@pytest.fixture
def on_shop(cli, shop, shop_folder):
    """on_shop("evaluate", ...) runs a command on the shared index."""
    return lambda command, *arguments: cli(command, "shop", *arguments, "--data-dir", shop_folder)
