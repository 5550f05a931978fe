import csv
import gzip
import io
import json
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas
import pytest

from hybrid_es import EngineError, HybridIndex, IndexNotFoundError
from hybrid_es.index import writing
from tests.support import PETS

LEXICAL = ("--dense", "none")


def lines(documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def on_engine(cli, url, name, tmp_path):
    """on_engine("index", ...) runs a command on the index `name`, on each engine."""
    yield lambda command, *arguments, **options: cli(command, name, *arguments, url=url, **options)
    with suppress(IndexNotFoundError):
        HybridIndex.drop(name, url, tmp_path)


def exported(result):
    return sorted(map(json.loads, result.stdout_bytes.splitlines()), key=lambda d: str(d.get("_id") or d["id"]))


def rejects(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_a_load_creates_the_index_and_a_second_changes_nothing(on_engine, save):
    path = save("pets.jsonl", lines(PETS))
    first = on_engine("index", path, "--json")
    counts = {"added": 4, "unchanged": 0, "encoded": 4, "failed": 0, "documents": 4, "created": True, "rejects": None}
    assert (first.exit_code, json.loads(first.stdout), first.stderr) == (0, counts, "")
    assert json.loads(on_engine("search", "a kitten", "--json").stdout)["hits"][0]["id"] == "cat"
    assert "4 stored (4 unchanged, 0 encoded), 0 rejected" in on_engine("index", path).stdout
    assert not list(Path().glob("*rejects*"))


def test_a_spreadsheets_csv_filters_as_clean_json_does(on_engine):
    saved = (
        "\ufeffStock list;;;\r\n;;;\r\nID;Text;price;due\r\n007;A drill;9,5;09/01/2024 08:00\r\n;;;\r\n"
        "NA;A saw;1.200,75;31/12/2023 23:00\r\n3;A file;10;02/10/2024 12:00\r\n"
    )
    assert on_engine("index", "-", *LEXICAL, input=saved.encode()).exit_code == 0
    assert exported(on_engine("export")) == [
        {"id": "007", "text": "A drill", "price": 9.5, "due": "2024-01-09T08:00:00"},
        {"id": "3", "text": "A file", "price": 10, "due": "2024-10-02T12:00:00"},
        {"id": "NA", "text": "A saw", "price": 1200.75, "due": "2023-12-31T23:00:00"},
    ]
    for condition, wanted in {"price>=10": ["3", "NA"], "due<=2024-01-09": ["007", "NA"], "id=007": ["007"]}.items():
        assert [document["id"] for document in exported(on_engine("export", "--filter", condition))] == wanted


def test_bad_rows_go_to_the_rejects_file_and_the_rest_are_stored(on_engine, save, name):
    first = save("a.jsonl", lines(PETS[:2]) + '\n{"id": "cut\n' + lines([{"text": "no id"}]))
    second = save("b.jsonl", lines([PETS[2], {"id": "ours", "text": "a", "hybrid_es": 1}, PETS[3]]))
    result = on_engine("index", first, second, *LEXICAL, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["added"], report["failed"]) == (3, 4, 3)
    assert f"{first}, line 4: it is not valid JSON" in result.stderr
    assert f"Rejected 3 rows. See {name}.rejects.jsonl" in result.stderr
    found = rejects(report["rejects"])
    assert [(entry["file"], entry["line"], entry["id"], entry["row"]) for entry in found] == [
        (str(first), 4, None, '{"id": "cut\n'),
        (str(first), 5, None, {"text": "no id"}),
        (str(second), 2, "ours", None),
    ]
    assert "reserved" in found[2]["cause"]
    assert exported(on_engine("export")) == PETS
    assert on_engine("index", "-", input="{broken\n").exit_code == 1
    assert rejects(report["rejects"]) == found


def test_rejects_as_csv_hold_no_formula(cli, save):
    path = save("a.csv", "id,text\n1,fine\n=cmd(),too,many\n")
    assert cli("index", "a", path, *LEXICAL, "--rejects", "bad.csv").exit_code == 3
    [row] = csv.DictReader(io.StringIO(Path("bad.csv").read_text("utf-8-sig")))
    assert (row["line"], row["row"]) == ("3", "'=cmd(),too,many\n")


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", (), "no document to store"),
        ("id,text\n", (), "no document to store"),
        ("{broken\n", (), "line 1: it is not valid JSON"),
        ("id,body\n1,words\n", (), "(see --text-fields); it has: id, body"),
        ("sku,text\n1,words\n", (), "--id-field"),
        ("id,title,body\n1,a,b\n", ("--text-fields", "title,bdoy"), "has the field 'bdoy'"),
        ("id,text,due\n1,a,01/02/2024\n", (), "--dates day-first"),
        ('{"id": "1", "text": "a", "hybrid_es": 1}', LEXICAL, "reserved"),
        (lines(PETS), ("missing.csv",), "no file or folder missing.csv"),
        (lines(PETS), ("--language", "klingon"), "Unknown language"),
        (lines(PETS), ("--types", "year=money"), "'money' is not one of"),
        (lines(PETS), ("--dense", "./no-such-model"), "no-such-model"),
        (lines(PETS), ("--rejects", "files/input"), "would be overwritten"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_first_run_leaves_no_index(cli, save, tmp_path, content, arguments, message):
    result = cli("index", "a", save("input", content), *arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    with pytest.raises(IndexNotFoundError):
        HybridIndex.open("a", data_dir=tmp_path)


def test_an_unreachable_server_gives_one_error(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("index", "a", "-", url=url, input=lines(PETS))
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert url in result.stderr


def test_options_that_differ_from_the_indexs_are_refused(cli):
    own = (*LEXICAL, "--text-fields", "title^2,text", "--language", "English", "--id-field", "ID")
    assert [cli("index", "a", "-", *own, input=lines(PETS[:1])).exit_code for _ in range(2)] == [0, 0]
    for option, value in {"--text-fields": "text", "--language": "german", "--id-field": "kind"}.items():
        result = cli("index", "a", "-", option, value, input=lines(PETS))
        assert result.exit_code == 1
        assert f"exists, and its {option} is" in result.stderr
    assert cli("index", "a", "-", "--dense", "intfloat/e5-small-v2", input=lines(PETS)).exit_code == 1
    assert len(exported(cli("export", "a"))) == 1
    cli("index", "b", "-", input=lines(PETS[:1]))
    assert "its --dense is sentence-transformers/" in cli("index", "b", "-", *LEXICAL, input=lines(PETS)).stderr


def test_repeated_ids_and_unsearched_prose_are_pointed_out(cli):
    content = lines([{"id": 1, "title": "a", "body": "word " * 20}] * 3)
    result = cli("index", "a", "-", *LEXICAL, input=content)
    assert result.exit_code == 0
    assert "2 rows repeated an id" in result.stderr
    assert "'body' holds prose" in result.stderr


@pytest.mark.parametrize("id_field", ["id", "sku"])
def test_an_export_loads_back_unchanged(cli, id_field):
    documents = [
        {id_field: 7, "text": "  Padded\u2028\r\n", "n": 2**62 + 1, "x": 1.0, "none": None, "blank": ""},
        {id_field: "007", "title": None, "nested": {"list": [{"a": [1, "é"]}]}, "due": "31/01/2024"},
    ]
    options = (*LEXICAL, "--id-field", id_field)
    cli("index", "a", "-", *options, input=lines(documents))
    first = cli("export", "a")
    assert [{k: v for k, v in d.items() if k != "_id"} for d in exported(first)] == documents[::-1]
    assert cli("index", "b", "-", *options, input=first.stdout_bytes).exit_code == 0
    assert exported(cli("export", "b")) == exported(first)
    assert "2 stored (2 unchanged" in cli("index", "a", "-", input=first.stdout_bytes).stdout


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), EngineError("The server went away.")], ids=repr)
def test_running_an_interrupted_load_again_encodes_only_what_is_missing(on_engine, save, monkeypatch, fault):
    path = save("a.jsonl", lines({"id": n, "text": f"Note number {n}"} for n in range(30)))
    commit, calls = writing.commit, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) > 2:
            raise fault
        return commit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(writing, "_BATCH_DOCUMENTS", 10)
        patch.setattr(writing, "commit", interrupted)
        assert on_engine("index", path).exit_code == 1
    report = json.loads(on_engine("index", path, "--json").stdout)
    assert (report["unchanged"], report["encoded"], report["documents"]) == (20, 10, 30)


def test_a_dump_of_a_server_loads(cli, create, server_url, http):
    response = http("GET", f"/{create(server_url, PETS).name}/_search")
    assert cli("index", "copy", "-", *LEXICAL, input=json.dumps(response, indent=2)).exit_code == 0
    assert exported(cli("export", "copy")) == PETS


def test_an_attached_index_is_not_written(cli, http, server_url, name):
    http("PUT", f"/{name}/_doc/1?refresh=true", {"text": "theirs"})
    assert cli("index", name, "-", url=server_url, input=lines(PETS)).exit_code == 1
    assert cli("attach", name, "--text-fields", "text", *LEXICAL, url=server_url).exit_code == 0
    assert "never written" in cli("index", name, "-", url=server_url, input=lines(PETS)).stderr
    assert http("GET", f"/{name}/_count")["count"] == 1


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_real_pipe(cli, tmp_path, format):
    frame = pandas.DataFrame(PETS)
    piped = gzip.compress(frame.to_csv(index=False).encode()) if format == "csv" else frame.to_parquet()
    command = [sys.executable, "-c", "from hybrid_es.cli import main; main()", "index", "a", "-", *LEXICAL]
    subprocess.run([*command, "--format", format, "--data-dir", tmp_path], input=piped, check=True)
    assert exported(cli("export", "a")) == PETS
