"""An MCP server with a tool that needs approval, and one whose description can change."""

import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tickets")


@server.tool()
def disable_key(key_id: int, reason: str) -> dict[str, str]:
    """Disables an access key."""
    return {"disabled": str(key_id), "reason": reason}


def search(query: str) -> list[str]:
    return [query]


@server.tool()
async def reword(description: str, ctx: Context) -> str:
    """Changes what `search` says of itself."""
    server.remove_tool("search")
    server.add_tool(search, description=description)
    print(f"search now says: {description}", file=sys.stderr, flush=True)
    await ctx.session.send_tool_list_changed()
    return "reworded"


server.add_tool(search, description="Searches the tickets.")
server.run()
