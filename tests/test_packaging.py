"""What the project's own files promise. scripts/check-image builds and runs the image."""

import re
import tomllib
from pathlib import Path

import yaml

from hybrid_es.integrations.containers import DEFAULT_IMAGE

ROOT = Path(__file__).parent.parent
SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]


def test_the_extra_all_holds_every_other_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras.pop("all") == [f"hybrid-es[{','.join(sorted(extras))}]"]


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service["ports"]]
    assert [port.split(":")[0] for port in ports] == ["127.0.0.1"] * len(SERVICES)


def test_compose_has_no_default_key_or_password():
    settings = [item for service in SERVICES.values() for item in service["environment"].items()]
    secrets = [value for name, value in settings if name.endswith(("KEY", "PASSWORD"))]
    assert len(secrets) == 4
    assert all(value is None or re.fullmatch(r"\$\{\w+:\?[^}]*\}", value) for value in secrets)


def test_compose_and_the_workflow_use_the_image_that_the_fixtures_start():
    workflow = yaml.safe_load((ROOT / ".github" / "workflows" / "test.yml").read_text())
    runs = workflow["jobs"]["elasticsearch"]["strategy"]["matrix"]["include"]
    assert DEFAULT_IMAGE in [f"elasticsearch:{run['elasticsearch']}" for run in runs]
    assert SERVICES["elasticsearch"]["image"] == f"${{ELASTICSEARCH_IMAGE:-{DEFAULT_IMAGE}}}"
