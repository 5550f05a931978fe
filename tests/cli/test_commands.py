"""The commands that search and look after an index."""

import json
import socket

import pytest

from tests.proxy import refusal
from tests.support import PETS


@pytest.fixture
def pets(tmp_path):
    path = tmp_path / "pets.jsonl"
    path.write_text("".join(json.dumps(pet) + "\n" for pet in PETS))
    return path


def printed(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_life_of_an_index(cli, url, name, pets):
    assert printed(cli("index", name, pets, "--json", url=url))["added"] == 4
    found = printed(cli("search", name, "bark", "--size", 1, "--filter", "kind=tree", "--json", url=url))
    assert (found["degraded"], [hit["document"] for hit in found["hits"]]) == ({}, [PETS[2]])
    assert found["hits"][0]["legs"]["bm25"]["rank"] == 1
    assert "A cat purrs" in cli("search", name, "kitten " * 1000, "--fusion", "best", url=url).stdout
    assert printed(cli("delete", name, "cat", "absent", "--json", url=url)) == {"deleted": 1}
    assert cli("reindex", name, "--language", "german", url=url).exit_code == 0
    status = printed(cli("status", name, "--verify", "--json", url=url))
    assert (status["documents"], status["differences"], status["settings"]["language"]) == (3, [], "german")
    exported = map(json.loads, cli("export", name, url=url).stdout.splitlines())
    assert sorted(exported, key=lambda pet: pet["id"]) == PETS[1:]
    assert cli("drop", name, url=url).exit_code == 0
    assert cli("status", name, url=url).exit_code == 1


def test_attach_sync_and_verify(cli, server_url, http, name):
    http.put(name, {"1": {"name": "Kettle"}})
    assert printed(cli("attach", name, "--text-fields", "name^2", "--json", url=server_url))["encoded"] == 1
    http.put(name, {"2": {"name": "Violin"}})
    behind = cli("status", name, "--verify", url=server_url)
    assert (behind.exit_code, "'2" in behind.stderr) == (1, True)
    assert printed(cli("sync", name, "--json", url=server_url)) == {"updated": 1, "encoded": 1, "removed": 0}
    assert "no differences" in cli("status", name, "--verify", url=server_url).stdout


def test_an_export_that_fails_leaves_the_earlier_file(cli, create, server_url, proxy, name, tmp_path, monkeypatch):
    create(server_url, PETS, dense=None).close()
    backup = tmp_path / "out" / "backup.jsonl"
    assert "no folder" in cli("export", name, backup, url=server_url).stderr
    backup.parent.mkdir()
    backup.write_text("earlier")
    backup.chmod(0o600)
    monkeypatch.setattr("hybrid_es.index.handle._BATCH", 1)
    proxy.rule = lambda request, forward: refusal(403, "security_exception") if b'"oak"' in request.body else None
    assert cli("export", name, backup, url=proxy.url).exit_code == 1
    assert [path.read_text() for path in backup.parent.iterdir()] == ["earlier"]
    assert cli("export", name, backup, url=server_url).exit_code == 0
    assert (list(map(json.loads, backup.read_text().splitlines())), backup.stat().st_mode & 0o777) == (PETS, 0o600)


def test_moving_to_a_server(cli, server_url, http, name, pets):
    cli("index", name, pets)
    assert cli("reindex", name, "--to-server", url=server_url).exit_code == 0
    assert http("GET", f"/{name}/_count")["count"] == 4


def test_the_demo_shows_what_each_leg_misses(cli, url):
    result = cli("demo", url=url)
    paraphrase, part_number = (line.split() for line in result.stdout.splitlines() if line.split()[:1] == ["1"])
    assert (paraphrase[1], paraphrase[3:5]) == ("cold", ["-", "1"])
    assert (part_number[1], part_number[3]) == ("washer", "1")
    assert int(part_number[4]) > 3


def test_a_terminal_never_gets_a_documents_control_characters(cli, name):
    cli("index", name, "-", input=json.dumps({"id": "a", "text": "owl \x1b[2J [red]x[/red]"}))
    shown = cli("search", name, "owl").stdout
    assert "[red]x[/red]" in shown
    assert "\x1b" not in shown


def test_each_failure_is_one_clear_line(cli, proxy, name, pets, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    proxy.rule = lambda request, forward: refusal(401, "security_exception")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        cases = {
            "Cannot reach": ["index", name, pets, "--url", f"http://127.0.0.1:{unused.getsockname()[1]}"],
            "refused the credentials": ["index", name, pets, "--url", proxy.url, "--api-key", "hunter2"],
            "nobody/nothing": ["index", name, pets, "--dense", "nobody/nothing"],
            f'no index "{name}"': ["search", name, "cat", "--json"],
            "not an index name": ["drop", "*"],
        }
        for cause, arguments in cases.items():
            result = cli(*arguments)
            [line] = [line for line in result.stderr.splitlines() if not line.startswith("Preparing")]
            assert (result.exit_code, result.stdout, cause in line, "hunter2" in line) == (1, "", True, False), line
