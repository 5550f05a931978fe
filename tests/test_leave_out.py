"""What scripts/test does on a machine that lacks something."""

import pytest

TESTS = """
import pytest

@pytest.fixture
def sparse_model(): ...

@pytest.mark.parametrize("engine", ["embedded", "server"])
def test_each_engine(engine): ...
def test_server(hybrid_es_url): ...
def test_splade(sparse_model): ...
@pytest.mark.browser
def test_page(): ...
@pytest.mark.container
def test_container(): ...
"""


@pytest.fixture
def run(pytester, monkeypatch, pytestconfig):
    """Runs TESTS on a machine with nothing but these variables."""

    def run(**variables):
        bare = {"PATH": "", "DOCKER_HOST": "unix:///nonexistent", "HYBRID_ES_TEST_URL": "", "HYBRID_ES_TEST_SPARSE": ""}
        found = {"PYTHONPATH": str(pytestconfig.rootpath), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        for name, value in (bare | found | variables).items():
            monkeypatch.setenv(name, value)
        pytester.makepyfile(test_all=TESTS)
        return pytester.runpytest_subprocess("-p", "hybrid_es", "-p", "scripts.leave_out")

    return run


def test_a_bare_machine_runs_the_rest_and_is_told_what_was_left_out(run):
    result = run()
    result.assert_outcomes(passed=1, deselected=5)
    needs = ["1 not run*Docker*", "2 not run*server*", "*2 in test_all.py", "1 not run*SPLADE*", "1 not run*Chromium*"]
    result.stdout.fnmatch_lines(needs)


def test_a_need_that_is_met_leaves_nothing_out(run):
    result = run(HYBRID_ES_TEST_URL="http://127.0.0.1:9200", HYBRID_ES_TEST_SPARSE="a folder")
    result.assert_outcomes(passed=4, deselected=2)
