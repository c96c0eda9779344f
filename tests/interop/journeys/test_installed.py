"""Fracta as a stranger installs it: outside the checkout, in a project with folders named like our packages."""

import subprocess
import sys
import sysconfig

import pytest

from tests.harness import REPOSITORY, TOOLS, Gateway

UV = TOOLS / "uv/bin/uv"


def run(*words):
    subprocess.run([*map(str, words)], check=True, capture_output=True)


def from_wheel(folder):
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def from_git(_folder):
    return f"git+file://{REPOSITORY}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_demo_and_serve_work(source, tmp_path, monkeypatch):
    environment = tmp_path / "environment"
    run(UV, "venv", "--python", sys.executable, environment)
    run(UV, "pip", "install", "--python", environment, "--no-deps", source(tmp_path))
    # The dependencies are borrowed. A path entry does not bring along the checkout's own editable install.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.setattr("tests.harness.FRACTA", str(environment / "bin/fracta"))
    gateway = Gateway(tmp_path, {"servers": {"logs": {"catalog": "files", "with": {"root": "."}}}})
    for package in ("catalog", "strategies", "gateway", "ontologies"):
        (gateway.project / package).mkdir()
        (gateway.project / package / "__init__.py").write_text(
            "raise SystemExit('the project is on the path')"
        )
    assert "count 64;" in gateway.cli("demo").stdout
    with gateway:
        assert gateway.call("logs.read", path="fracta.yaml")["rows"]
        assert gateway.call("strategy_describe", name="event_correlation")["name"] == "event_correlation"
        assert gateway.call("graph_schema", ontology="investigation")
        connection = gateway.operator.connection()
        connection.request("GET", "/")
        assert b"<html" in connection.getresponse().read()
