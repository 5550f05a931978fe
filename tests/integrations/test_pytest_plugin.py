"""The plugin as users meet it: loaded through its entry point, in a pytest run of its own."""

from pathlib import Path

import pytest

from tests.support import Http

TWO_TESTS = """
import pytest

@pytest.mark.parametrize("turn", [1, 2])
def test_search({fixture}, turn):
    index = {fixture}
    with open("indices", "a") as seen:
        print(index.name, repr(index), file=seen)
    assert len(index) == 0
    index.add([{{"id": "cat", "text": "A cat purrs."}}, {{"id": "tax", "text": "Tax is due in April."}}])
    assert index.search("kitten").hits[0].id == "cat"
"""


@pytest.fixture
def run(monkeypatch, dense_model, request):
    """run(source, **variables) gives pytester's result. The home folder stays, because it holds the models."""
    home = str(Path.home())
    pytester = request.getfixturevalue("pytester")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, home)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other packages' plugins take seconds to load

    def run(source, ini="", **variables):
        monkeypatch.delenv("HYBRID_ES_TEST_URL", raising=False)
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        pytester.makeini(f"[pytest]\n{ini}")
        pytester.makepyfile(source)
        return pytester.runpytest_subprocess("-p", "hybrid_es", "--strict-markers", timeout=400)

    return run


@pytest.fixture
def no_docker():
    return {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}


@pytest.fixture
def docker_engine():
    import docker

    client = docker.from_env()
    yield client
    client.close()


def seen():
    return [line.split(" ", 1) for line in Path("indices").read_text().splitlines()]


def test_a_run_that_uses_no_fixture_loads_no_heavy_library(run):
    source = """
        import sys

        def test_modules():
            assert "hybrid_es.integrations.pytest_plugin" in sys.modules
            assert not {"testcontainers", "docker", "elasticsearch", "torch"} & sys.modules.keys()
    """
    run(source).assert_outcomes(passed=1)


def test_each_test_gets_a_fresh_embedded_index_without_docker(run, no_docker):
    run(TWO_TESTS.format(fixture="hybrid_es_embedded_index"), **no_docker).assert_outcomes(passed=2)
    assert len({name for name, _ in seen()}) == 2


def test_a_running_server_is_used_and_left_clean_even_by_a_failed_test(run, server_url, no_docker):
    source = TWO_TESTS.format(fixture="hybrid_es_index") + "    assert turn == 1\n"
    run(source, f"hybrid_es_test_url = {server_url}", **no_docker).assert_outcomes(passed=1, failed=1)
    assert len({name for name, _ in seen()}) == 2
    for name, _ in seen():
        assert Http(server_url)("GET", f"/{name}*/_alias") == {}


def test_the_example_in_the_docs_passes(run, server_url, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "testing.md").read_text()
    example = page.split("```python\n")[1].split("```")[0]
    run(example, HYBRID_ES_TEST_URL=server_url).assert_outcomes(passed=2)


def test_the_closest_options_win_and_credentials_stay_off_an_embedded_index(run):
    source = """
        import pytest

        pytestmark = pytest.mark.hybrid_es(language="german")

        @pytest.fixture
        def hybrid_es_options():
            return {"dense": None, "text_fields": ["body"], "language": "dutch", "api_key": "for-the-server"}

        def test_module(hybrid_es_embedded_index):
            assert hybrid_es_embedded_index.settings.language == "german"

        @pytest.mark.hybrid_es(language="french")
        def test_own(hybrid_es_embedded_index):
            settings = hybrid_es_embedded_index.settings
            assert (settings.language, list(settings.boosts), settings.dense) == ("french", ["body"], None)
    """
    run(source).assert_outcomes(passed=2)


def test_a_test_may_drop_its_own_index_and_the_variable_wins_over_the_ini_file(run, server_url):
    source = """
        import pytest
        from hybrid_es import HybridIndex

        @pytest.mark.hybrid_es(dense=None)
        def test_drop(hybrid_es_index, hybrid_es_url, tmp_path):
            HybridIndex.drop(hybrid_es_index.name, hybrid_es_url, tmp_path)
    """
    run(source, "hybrid_es_test_url = not-a-url", HYBRID_ES_TEST_URL=server_url).assert_outcomes(passed=1)


def test_without_docker_a_server_test_is_an_error_that_names_the_remedy(run, no_docker):
    result = run("def test_server(hybrid_es_url): ...", HYBRID_ES_TEST_IMAGE="elasticsearch:9.5.3", **no_docker)
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["Docker could not start elasticsearch:9.5.3*", "*set HYBRID_ES_TEST_URL*"])


def test_a_missing_extra_names_its_install_command(run):
    result = run("import sys; sys.modules['testcontainers'] = None\ndef test_server(hybrid_es_url): ...")
    result.assert_outcomes(errors=1)
    assert 'pip install ".[pytest]"' in result.stdout.str()


@pytest.mark.container
def test_one_container_serves_the_whole_run_and_is_then_removed(docker_engine, run):
    source = TWO_TESTS.format(fixture="hybrid_es_index") + (
        "\ndef test_ports(hybrid_es_url):\n"
        "    import docker\n"
        "    bound = [(c.id, b) for c in docker.from_env().containers.list() for b in c.ports.get('9200/tcp') or ()]\n"
        "    [(id, binding)] = [(id, b) for id, b in bound if hybrid_es_url.endswith(':' + b['HostPort'])]\n"
        "    open('container', 'w').write(f\"{id} {binding['HostIp']} {binding['HostPort']}\")\n"
    )
    run(source).assert_outcomes(passed=3)
    id, address, port = Path("container").read_text().split()
    assert address == "127.0.0.1"
    assert [f":{port}" in description for _, description in seen()] == [True, True]
    assert id not in [container.id for container in docker_engine.containers.list(all=True)]
