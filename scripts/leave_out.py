"""A pytest plugin for `scripts/test`: leaves out the tests that need what this machine lacks, and says which."""

import os
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import NamedTuple

import docker
import pytest


class Need(NamedTuple):
    what: str
    remedy: str
    of: Callable[[pytest.Function], object]
    met: Callable[[], object]


@cache
def _docker() -> bool:
    try:
        with closing(docker.from_env(timeout=10)) as client:
            return bool(client.ping())
    except (docker.errors.DockerException, OSError):
        return False


def _uses_server(test: pytest.Function) -> bool:
    """A fixture that runs a test on each engine asks for the server only in the turns named "server..."."""
    turns = test.callspec.params.values() if hasattr(test, "callspec") else ()
    return "hybrid_es_url" in test.fixturenames or any(str(turn).startswith("server") for turn in turns)


NEEDS = [
    Need("a Docker engine", "Start one.", lambda test: test.get_closest_marker("container"), _docker),
    Need(
        "a search server",
        "Start a Docker engine, or set HYBRID_ES_TEST_URL.",
        _uses_server,
        lambda: os.environ.get("HYBRID_ES_TEST_URL") or _docker(),
    ),
    Need(
        "a trained SPLADE model",
        "Set HYBRID_ES_TEST_SPARSE to one's name or folder.",
        lambda test: "sparse_model" in test.fixturenames,
        lambda: os.environ.get("HYBRID_ES_TEST_SPARSE"),
    ),
    Need(
        "Chromium",
        "Put chromium on PATH.",
        lambda test: test.get_closest_marker("browser"),
        lambda: shutil.which("chromium"),
    ),
]
_LEFT_OUT = pytest.StashKey[dict[Need, list[pytest.Function]]]()


@pytest.hookimpl(trylast=True)  # after -k and -m, so that only tests that were asked for are counted
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    left_out = config.stash[_LEFT_OUT] = {}
    for need in NEEDS:
        if (tests := list(filter(need.of, items))) and not need.met():
            left_out[need] = tests
            items[:] = [test for test in items if not need.of(test)]
            config.hook.pytest_deselected(items=tests)


def pytest_terminal_summary(config: pytest.Config, terminalreporter: pytest.TerminalReporter) -> None:
    if left_out := config.stash.get(_LEFT_OUT, {}):
        terminalreporter.section("left out", yellow=True)
    for need, tests in left_out.items():
        terminalreporter.line(f"{len(tests)} not run, for lack of {need.what}. {need.remedy}", yellow=True)
        for file, count in Counter(test.nodeid.split("::")[0] for test in tests).items():
            terminalreporter.line(f"  {count:4} in {file}")
