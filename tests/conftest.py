"""Real servers and real models. A missing one fails the tests that need it.

HYBRID_ES_TEST_URL      a running server to use, in place of a container
HYBRID_ES_TEST_IMAGE    the container's image
HYBRID_ES_TEST_SPARSE   a trained SPLADE model's name or folder
"""

import os
import uuid
from contextlib import suppress

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from hybrid_es import HybridError, HybridIndex
from hybrid_es.cli import main
from hybrid_es.encoders.models import DenseModel
from hybrid_es.encoders.original import bound_hub_timeouts
from tests.proxy import Proxy
from tests.support import DENSE, Http

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "false"
bound_hub_timeouts()  # some tests download with the hub's own clients


@pytest.fixture(scope="session")
def server_url(hybrid_es_url):
    return hybrid_es_url


@pytest.fixture(scope="session")
def sparse_model():
    return os.environ["HYBRID_ES_TEST_SPARSE"]


@pytest.fixture(scope="session")
def dense_model():
    """Held for the whole run, so that every index shares one loaded copy."""
    return DenseModel.load(DENSE)


@pytest.fixture(params=["embedded", "server"])
def url(request):
    """Runs a test on each engine."""
    return request.getfixturevalue("server_url") if request.param == "server" else None


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex[:10]}"


@pytest.fixture
def http(server_url, name):
    """Another program's access to the server. Indices whose names start with `name` are removed afterwards."""
    client = Http(server_url)
    yield client
    for index in client("GET", f"/*{name}*/_alias"):
        client("DELETE", f"/{index}")


@pytest.fixture
def create(name, tmp_path, dense_model):
    """create(url, documents, **options) makes the index `name` in `tmp_path`, and drops it afterwards."""
    made = []

    def create(url=None, documents=(), name=name, **options):
        index = HybridIndex.create(name, url, options.pop("data_dir", tmp_path), **options)
        made.append((index, url))
        index.add(documents)
        return index

    yield create
    for index, url in made:
        index.close()
        with suppress(HybridError):
            HybridIndex.drop(index.name, url, tmp_path)


@pytest.fixture
def proxy(server_url):
    with Proxy(server_url) as proxy:
        yield proxy


@pytest.fixture
def cli(tmp_path, dense_model):
    """cli("search", ...) runs a command on `tmp_path`. An exception that would be a traceback fails the test."""

    def cli(*arguments, url=None, input=None):
        environment = {"HYBRID_ES_DATA_DIR": str(tmp_path), "HYBRID_ES_URL": url}
        return CliRunner().invoke(main, list(map(str, arguments)), input, environment, catch_exceptions=False)

    return cli
