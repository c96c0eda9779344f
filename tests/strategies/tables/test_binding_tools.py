import yaml

from tests.harness import eventually

CONTRACT = """
name: denied
description: Counts denials.
tags: [test]
requires:
  tables:
    events:
      columns: {source_ip: {type: VARCHAR}, user_name: {type: VARCHAR}, error: {type: VARCHAR}}
"""
CODE = """
from fracta_strategies import Strategy, step

class Denied(Strategy):
    @step("Count")
    def count(self, ctx):
        return ctx.duckdb.sql("SELECT count(error) AS n, min(user_name) AS who FROM events")
"""


def write_strategy(engine, name, contract, code):
    folder = engine.project / "strategies" / name
    folder.mkdir(parents=True)
    (folder / "contract.yaml").write_text(contract)
    (folder / "strategy.py").write_text(code)
    return folder


def test_bind_writes_a_binding_that_runs_and_keeps_the_one_that_was_there(engine):
    folder = write_strategy(engine, "denied", CONTRACT, CODE)

    engine.cli("strategy", "bind", "denied", "--server", "logs")
    written = (folder / "binding.yaml").read_text()
    assert yaml.safe_load(written)["source_bindings"]["events"]["field_map"] == {
        "source_ip": "sourceIp",
        "user_name": "identity.userName",
    }
    assert engine.call("strategy_run", name="denied")["result"]["rows"] == [{"n": 60, "who": "100%_sure"}]

    refused = engine.cli("strategy", "bind", "denied", "--server", "b", "--tool", "read_query", check=False)
    assert refused.returncode and "--force" in refused.stderr
    assert (folder / "binding.yaml").read_text() == written
    assert "no such table: events" in engine.call("strategy_bind", name="denied", server="b")["problems"][0]


def test_an_unbound_table_is_staged_by_the_agent_until_the_graph_knows_a_source(engine, agent):
    contract = {
        "name": "latest",
        "description": "Finds the last time.",
        "tags": ["test"],
        "requires": {
            "tables": {"events": {"columns": {"seen": {"type": "TIMESTAMP", "semantic": "sighting"}}}}
        },
    }
    code = CODE.replace("count(error) AS n, min(user_name) AS who", "count(*) AS n, max(seen) AS last")
    write_strategy(engine, "latest", yaml.safe_dump(contract), code)

    session = agent.call("strategy_run", name="latest")["session_id"]
    for day, append in (("02", False), ("01", True)):
        data = [[f"2024-01-{day}T00:00:00Z"]]
        agent.call(
            "strategy_stage", table="events", columns=["seen"], data=data, append=append, session_id=session
        )
    staged = agent.call("strategy_run", session_id=session)
    assert staged["result"]["rows"] == [{"n": 2, "last": "2024-01-02T00:00:00"}]

    agent.call("table_fetch", name="t", tool="b.by_cursor")
    tag = (
        "MATCH (:MCPTool {name: 'b.by_cursor'})-->(f:MCPField {name: 'at'}) SET f.semantic = 'sighting' "
        "RETURN f.name"
    )
    eventually(lambda: engine.call("graph_execute", cypher=tag)["rows"])
    assert agent.call("strategy_run", name="latest")["result"]["rows"][0]["n"] == 250
