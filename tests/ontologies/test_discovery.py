import shutil

from tests.harness import eventually
from tests.ontologies.graphs import rows

CONTRACT = """
name: ticket_count
description: Counts the support tickets of each requester.
tags: [support]
params: {least: {type: int, default: 1}}
requires:
  sources: [helpdesk]
  labels: [Account]
  tables:
    tickets: {columns: {who: {type: VARCHAR, semantic: identity}}}
"""
BINDING = """
source_bindings:
  tickets: {mcp_server: desk, mcp_tool: list_tickets, items_path: result, field_map: {who: requester.email}}
"""
CODE = """
from fracta_strategies import Strategy, step

class Count(Strategy):
    @step("Count")
    def count(self, ctx):
        return ctx.duckdb.sql("SELECT who, count(*) AS n FROM tickets GROUP BY ALL")
"""


def test_a_server_brings_its_tools_stores_and_staged_fields_and_takes_its_tools_away(gateway):
    def tools():
        return rows(gateway, "MATCH (:MCPServer {config_key: 'logs'})-[:PROVIDES]->(t) RETURN t.name, t.tool")

    (gateway.project / "exports").mkdir()
    (gateway.project / "exports" / "a.csv").write_text("visitor,hits\nx,1\n")
    servers = gateway.settings["servers"]
    gateway.apply(servers=servers | {"logs": {"catalog": "files", "with": {"root": "exports"}}})
    try:
        assert ("logs.read", "read") in eventually(tools, 60)
        gateway.call("table_fetch", name="visits", tool="logs.read", arguments={"path": "a.csv"})
        (origin,) = eventually(lambda: gateway.call("graph_trace", field="visitor")["origins"])[:1]
        assert origin["tool"] == "logs.read" and "exports" in origin["store"]
    finally:
        gateway.apply(servers=servers)
    eventually(lambda: not rows(gateway, "MATCH (t:MCPTool {mcp_server: 'logs'}) RETURN t"))
    assert rows(gateway, "MATCH (f:MCPField {name: 'visitor'}) RETURN f") == tools() == []


def test_a_strategy_brings_its_dependencies_and_runs_and_can_be_found(gateway):
    folder = gateway.project / "strategies" / "ticket_count"
    folder.mkdir(parents=True)
    for name, text in (("contract.yaml", CONTRACT), ("binding.yaml", BINDING), ("strategy.py", CODE)):
        (folder / name).write_text(text)
    run = gateway.call("strategy_run", name="ticket_count")
    runs = "MATCH (:Strategy {name: 'ticket_count'})-->(:StrategyVersion)-->(r) RETURN r.run_id, r.status"
    assert eventually(lambda: rows(gateway, runs)) == [(run["run_id"], "complete")]
    uses = "MATCH (:Strategy {name: 'ticket_count'})-[e]->(o) WHERE o.name IS NOT NULL RETURN type(e), o.name"
    assert dict(rows(gateway, uses)) == {
        "USES_TOOL": "desk.list_tickets",
        "USES_SOURCE": "helpdesk",
        "USES_LABEL": "Account",
        "EXPECTS_COLUMN": "who",
    }
    mapped = "MATCH (f:MCPField)-[:MAPS_TO]->(:StrategyColumn {name: 'who'}) RETURN f.name, f.semantic"
    assert rows(gateway, mapped) == [("requester.email", "identity")]
    best = gateway.call("search_tool", query="count tickets by requester")["tools"][0]
    assert (best["name"], best["call_with"]) == ("ticket_count", "strategy_run")
    assert best["inputSchema"]["properties"]["params"]["properties"] == {"least": {"type": "integer"}}
    available = "MATCH (s:Strategy {name: 'ticket_count'}) RETURN s.available"
    assert rows(gateway, available) == [(True,)]
    shutil.rmtree(folder)
    gateway.apply()
    eventually(lambda: rows(gateway, available) == [(False,)])
