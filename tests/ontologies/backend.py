"""A backend with typed results, for tool discovery and the graph-update protocol."""

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("desk")


class Requester(BaseModel):
    email: str


class Ticket(BaseModel):
    id: int
    requester: Requester


class Invoice(BaseModel):
    id: int
    amount: float | None


@server.tool()
def list_tickets() -> list[Ticket]:
    """Lists the support tickets that customers have opened."""
    return [Ticket(id=1, requester=Requester(email="a@example.com"))]


@server.tool()
def getInvoice() -> Invoice:
    """Fetches one bill."""
    return Invoice(id=1, amount=2.5)


server.run()
