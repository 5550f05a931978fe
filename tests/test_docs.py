"""The docs' examples run, and their links lead somewhere.

Each page's `python` blocks run in order in one process, with `url` set. Its `sh` blocks run in one shell.
`bash` blocks need more than a shell: those that start the service have a test here, and the others are not run.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.service_process import serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))


def having(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pytest.fixture
def run(tmp_path, server_url, dense_model, http):
    before = set(http("GET", "/_alias"))

    def run(*command):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = {**os.environ, "PATH": path, "XDG_DATA_HOME": str(tmp_path / "data"), "URL": server_url}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr

    yield run
    for index in set(http("GET", "/_alias")) - before:
        if re.match(r"(hybrid_es\.)?(products|papers|articles|shop)\b", index):
            http("DELETE", f"/{index}")


@having("python")
def test_python_examples_run(page, run, server_url):
    run(sys.executable, "-c", f"url = {server_url!r}\n" + blocks(page, "python"))


@having("sh")
def test_shell_examples_run(page, run):
    run("bash", "-euo", "pipefail", "-c", blocks(page, "sh"))


@pytest.mark.parametrize("page", ["README.md", "docs/service.md"])
def test_service_examples_run(page, run, server_url, http, tmp_path):
    http("PUT", "/products/_doc/1?refresh=true", {"name": "Kettle", "description": "Boils water"})
    run("bash", "-c", """echo '{"id": "cat", "text": "A cat purrs."}' | hybrid-es index papers -""")
    script = blocks(ROOT / page, "bash").replace("http://localhost:9200", server_url)
    commands = [shlex.split(line, comments=True) for line in re.findall(r"^(?:hybrid-es|curl) .*", script, re.M)]
    start = [command[1] for command in commands].index("serve")
    for command in commands[:start]:
        run(*command)
    with serving(*commands[start][2:], env={**os.environ, "XDG_DATA_HOME": str(tmp_path / "data")}) as (_, port):
        for command in commands[start + 1 :]:
            run(*(word.replace("localhost:8000", f"127.0.0.1:{port}") for word in command), "--fail-with-body")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
