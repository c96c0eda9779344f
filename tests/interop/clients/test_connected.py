"""Real clients, set up by `fracta connect` alone, reach a real server and a strategy through the gateway."""

import json

import pytest

from tests.harness import TOOLS
from tests.interop.clients.rig import CLIENTS, converse, loopback_only  # noqa: F401
from tests.swarm_tools.agents.swarm import git, make_repository

CONTRACT = """\
name: product
description: Multiplies two numbers in DuckDB.
tags: [test]
params: {a: {type: int, required: true}, b: {type: int, required: true}}
"""
STRATEGY = """\
from fracta_strategies import Strategy, step


class Product(Strategy):
    @step("Multiply")
    def product(self, ctx):
        return {"product": ctx.duckdb.execute("SELECT $a * $b", ctx.params).fetchone()[0]}
"""


@pytest.fixture(scope="module")
def gateway(loopback_only, start_gateway):  # noqa: F811
    def prepare(project):
        make_repository(project)
        folder = project / "strategies" / "product"
        folder.mkdir(parents=True)
        (folder / "contract.yaml").write_text(CONTRACT)
        (folder / "strategy.py").write_text(STRATEGY)

    server = {"command": str(TOOLS / "servers/bin/mcp-server-git"), "args": ["--repository", "."]}
    roles = {"reader": {"extends": "agent", "allow": ["git.git_log"]}}
    return start_gateway({"servers": {"git": server}, "roles": roles}, prepare=prepare)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_calls_a_backend_and_a_strategy(gateway, client, tmp_path):
    script = [
        {"tool": "git_log", "arguments": {"repo_path": str(gateway.project)}},
        {"tool": "strategy_run", "arguments": {"name": "product", "params": {"a": 1234, "b": 567}}},
        {"text": "Done."},
    ]
    window = {"FRACTA_AGENT": "left"} if client != "openai-agents" else {}

    log, run = converse(gateway, client, script, tmp_path, role="reader", env=window)

    assert git(gateway.project, "rev-parse", "HEAD") in log
    assert str(1234 * 567) in run
    calls = gateway.audit(f"\"user\" = '{client}' AND mode = 'agent' AND outcome = 'ok'")
    caller = f"{client}/left" if window else client
    assert [(call["caller"], call["tool"]) for call in calls] == [
        (caller, "git.git_log"),
        (caller, "strategy_run"),
    ]
    assert "Bearer" not in json.dumps(
        [path.read_text() for path in gateway.project.glob("*") if path.is_file()]
    )
