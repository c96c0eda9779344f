from concurrent.futures import ThreadPoolExecutor

import pytest

from fracta_strategies import MCPGatewayClient, MCPGatewayConnectionError, MCPToolError
from tests.strategies.authors import write


def test_a_script_lists_calls_and_runs(engine, analyst):
    write(
        engine.project,
        "scripted",
        "return {'rows': list(range(ctx.params['n']))}",
        params={"n": {"type": "int"}},
    )
    with MCPGatewayClient(engine.url, analyst.token) as client, ThreadPoolExecutor(2) as pool:
        assert "logs.read" in [tool["name"] for tool in client.list_tools()]
        totals = pool.map(lambda _: client.call_tool("logs.read", {"path": "rows.jsonl"})["total"], range(2))
        assert list(totals) == [10, 10]
        assert len(client.run("scripted", {"n": 600})["result"]["rows"]) == 600
        with pytest.raises(MCPToolError, match="no strategy") as caught:
            client.run("absent")
        assert caught.value.code == "not_found"
        with pytest.raises(MCPToolError, match="Unknown tool"):
            client.call_tool("token_list")


def test_a_refused_token_is_a_connection_error(engine):
    with pytest.raises(MCPGatewayConnectionError, match="token"):
        MCPGatewayClient(engine.url, "wrong").list_tools()
