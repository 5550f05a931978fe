"""pytest fixtures: one server for the whole run, and a fresh index for each test.

pytest loads this in every run, so the library is imported only when a fixture is used.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hybrid_es import HybridIndex


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("hybrid_es_test_url", "A running server for hybrid_es fixtures, in place of a container.")
    parser.addini("hybrid_es_test_image", "The Elasticsearch or OpenSearch image for hybrid_es fixtures.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hybrid_es(**options): options of HybridIndex.create for the test's index.")


def _setting(config: pytest.Config, name: str) -> str:
    return os.environ.get(name.upper()) or config.getini(name)


@pytest.fixture(scope="session")
def hybrid_es_url(pytestconfig: pytest.Config) -> Iterator[str]:
    """The URL of the run's server: HYBRID_ES_TEST_URL, or else a container of HYBRID_ES_TEST_IMAGE."""
    if url := _setting(pytestconfig, "hybrid_es_test_url"):
        yield url
        return
    from hybrid_es import HybridError
    from hybrid_es.integrations.containers import DEFAULT_IMAGE, server_container

    with ExitStack() as stack:
        try:
            url = stack.enter_context(server_container(_setting(pytestconfig, "hybrid_es_test_image") or DEFAULT_IMAGE))
        except HybridError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield url


@pytest.fixture
def hybrid_es_options() -> dict[str, Any]:
    """Options of HybridIndex.create for every index. Override it; the marker `hybrid_es` wins over it."""
    return {}


@pytest.fixture(scope="session")
def _hybrid_es_models() -> list[object]:
    """The library unloads a model that nobody holds, and each test would load it again."""
    return []


@pytest.fixture
def _hybrid_es_create(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    hybrid_es_options: dict[str, Any],
    _hybrid_es_models: list[object],
) -> Iterator[Callable[[str | None], HybridIndex]]:
    from hybrid_es import HybridIndex, IndexNotFoundError
    from hybrid_es.core.settings import DEFAULT_DENSE
    from hybrid_es.encoders import suite
    from hybrid_es.index.options import Connection, only

    asked = {"dense": DEFAULT_DENSE, **hybrid_es_options}
    for marker in reversed(list(request.node.iter_markers("hybrid_es"))):  # the closest one wins
        asked |= marker.kwargs

    def create(url: str | None) -> HybridIndex:
        name, folder = f"test-{uuid.uuid4().hex[:12]}", tmp_path_factory.mktemp("hybrid_es")
        connection = only(asked, Connection) if url else {}
        options = {option: value for option, value in asked.items() if option not in only(asked, Connection)}
        for leg in ("dense", "sparse"):
            if isinstance(choice := options.get(leg), str | os.PathLike):
                _hybrid_es_models.append(suite.load(leg, choice, options.get("runtime", "auto")))
        index = HybridIndex.create(name, url, folder, **options, **connection)
        stack.enter_context(suppress(IndexNotFoundError))  # the test may have dropped it
        stack.callback(HybridIndex.drop, name, url, folder, **connection)
        return stack.enter_context(index)

    with ExitStack() as stack:
        yield create


@pytest.fixture
def hybrid_es_index(hybrid_es_url: str, _hybrid_es_create: Callable[[str | None], HybridIndex]) -> HybridIndex:
    """An empty HybridIndex on the run's server, dropped after the test."""
    return _hybrid_es_create(hybrid_es_url)


@pytest.fixture
def hybrid_es_embedded_index(_hybrid_es_create: Callable[[str | None], HybridIndex]) -> HybridIndex:
    """An empty embedded HybridIndex, dropped after the test. It needs no Docker."""
    return _hybrid_es_create(None)
