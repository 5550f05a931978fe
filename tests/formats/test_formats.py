"""What each format stored still opens, whole, with nothing encoded again. A newer format is refused, untouched."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hybrid_es import RRF, FormatError, HybridIndex
from hybrid_es.core.settings import FORMAT
from hybrid_es.encoders.models import DenseModel
from tests.support import PETS, ids, verified

HERE = Path(__file__).parent
every_format = pytest.mark.parametrize("version", [str(version) for version in range(1, FORMAT + 1)])


@pytest.fixture(autouse=True)
def no_encoding(dense_model, monkeypatch):
    monkeypatch.setattr(DenseModel, "documents", lambda *_: pytest.fail("a document was encoded again"))


def check(index):
    assert dict(index.export()) == {pet["id"]: pet for pet in PETS}
    assert (verified(index), index.recipe.fusion, index.settings.boosts["title"]) == (4, RRF(k=20), 2)
    assert ids(index.search("kitten", strict=True))[0] == "cat"
    assert ids(index.search("barking", legs=["bm25"], filter=index.where("year>2021", "kind=tree"))) == ["oak"]


def restore(http, name, version, **changes):
    stored = json.loads((HERE / version / "server.json").read_text())
    meta = stored["mappings"]["_meta"]["hybrid_es"]
    meta.update(changes)
    body = {"mappings": stored["mappings"], "settings": {"similarity": stored["similarity"]}, "aliases": {name: {}}}
    http("PUT", f"/{name}.{meta['generation']}", body)
    http.put(name, stored["documents"])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "sqlite-" not in path.name}


@every_format
@pytest.mark.parametrize("parts", [["embedded"], ["embedded", "vectors"]], ids="+".join)
def test_a_folder_opens(version, parts, tmp_path, caplog):
    for part in parts:
        shutil.unpack_archive(HERE / version / f"{part}.zip", tmp_path)
    with HybridIndex.open("pets", data_dir=tmp_path, wait=False, follow=False) as index:
        assert index.sync().updated == (0 if "vectors" in parts else 4)
        check(index)
    assert "Rebuilding" not in caplog.text


@every_format
def test_a_servers_index_opens(version, server_url, http, name, tmp_path):
    restore(http, name, version)
    with HybridIndex.open(name, server_url, tmp_path) as index:
        check(index)


@pytest.mark.parametrize("newer", ["index.json", "catalogue.sqlite"])
def test_a_newer_folder_is_refused_and_left_untouched(newer, tmp_path):
    for part in ("embedded", "vectors"):
        shutil.unpack_archive(HERE / "1" / f"{part}.zip", tmp_path)
    [path] = tmp_path.rglob(newer)
    if newer == "index.json":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    before = contents(tmp_path)
    with pytest.raises(FormatError, match=r"format 99.*Upgrade"):
        HybridIndex.open("pets", data_dir=tmp_path)
    assert contents(tmp_path) == before


def test_a_newer_index_is_refused_and_left_untouched(server_url, http, name, tmp_path):
    restore(http, name, "1", format=99)
    for call in (HybridIndex.open, HybridIndex.drop):
        with pytest.raises(FormatError, match=r"format 99.*Upgrade"):
            call(name, server_url, tmp_path)
    assert http("GET", f"/{name}/_count")["count"] == 4
