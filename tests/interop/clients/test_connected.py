"""Real clients, set up by `fracta connect` alone, reach a real server and a strategy through the gateway."""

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

    log, run = converse(gateway, client, script, tmp_path, role="reader")

    assert git(gateway.project, "rev-parse", "HEAD") in log
    assert str(1234 * 567) in run
    calls = gateway.audit(f"caller = '{client}' AND outcome = 'ok'")
    assert [call["tool"] for call in calls] == ["git.git_log", "strategy_run"]
    assert set(git(gateway.project, "status", "--porcelain").split()) == {"??", "fracta.yaml", "strategies/"}


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_named_window_is_an_agent_of_its_own(gateway, client, tmp_path):
    script = [{"tool": "fracta_list"}, {"text": "Done."}]
    (listing,) = converse(
        gateway, client, script, tmp_path, name=f"two-{client}", env={"FRACTA_AGENT": "left"}
    )
    assert f'"you":"two-{client}/left"' in listing
