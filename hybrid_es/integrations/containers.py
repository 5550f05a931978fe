"""A throwaway search server in a container."""

from __future__ import annotations

import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from typing import Any

from hybrid_es.core.errors import EngineError, HybridError

DEFAULT_IMAGE = "elasticsearch:9.5.3"
_PORT = 9200
_PATIENCE = 180
_HEAP = "-Xms1g -Xmx1g"
# A laptop's disk is often past the watermark at which the server would refuse writes.
_COMMON = {"discovery.type": "single-node", "cluster.routing.allocation.disk.threshold_enabled": "false"}
_ELASTICSEARCH = {"ES_JAVA_OPTS": _HEAP, "xpack.security.enabled": "false"}
_OPENSEARCH = {"OPENSEARCH_JAVA_OPTS": _HEAP, "DISABLE_SECURITY_PLUGIN": "true", "DISABLE_INSTALL_DEMO_CONFIG": "true"}


@contextmanager
def server_container(image: str = DEFAULT_IMAGE) -> Iterator[str]:
    """Gives the URL of one ready node without security, and removes it afterwards.

    An image with "opensearch" in its name is set up as OpenSearch, and any other as Elasticsearch.
    """
    try:
        from docker.errors import DockerException
        from testcontainers.core.container import DockerContainer
    except ImportError:
        raise HybridError('A container needs testcontainers. In the checkout, run: pip install ".[pytest]"') from None

    with ExitStack() as stack:
        try:
            container = DockerContainer(image, env=_COMMON | (_OPENSEARCH if "opensearch" in image else _ELASTICSEARCH))
            local = container.get_docker_client().host() in ("localhost", "127.0.0.1")
            # The node has no password, so other machines must not reach it unless the engine is on one of them.
            container.ports[str(_PORT)] = ("127.0.0.1", None) if local else None
            stack.enter_context(container)
            url = _ready(container, "127.0.0.1" if local else container.get_container_host_ip())
        except (DockerException, OSError) as error:
            raise EngineError(
                f"Docker could not start {image}: {error}\n"
                "Start a Docker engine, or set HYBRID_ES_TEST_URL to a running server."
            ) from None
        yield url


def _ready(container: Any, host: str) -> str:
    wrapped, end = container.get_wrapped_container(), time.monotonic() + _PATIENCE
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while time.monotonic() < end:
        wrapped.reload()
        if wrapped.status in ("exited", "dead"):
            break
        with suppress(OSError, HTTPException, RuntimeError):  # the last, if the container has just stopped
            url = f"http://{host}:{container.get_exposed_port(_PORT)}"
            with direct.open(f"{url}/_cluster/health?wait_for_status=yellow&timeout=2s", timeout=5):
                return url
        time.sleep(0.5)
    log = wrapped.logs(tail=20).decode(errors="replace")
    raise EngineError(f"The server in {container.image} did not come up ({wrapped.status}). Its log ends:\n{log}")
