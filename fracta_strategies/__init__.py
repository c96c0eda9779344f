"""What strategies and scripts import. It needs nothing else of Fracta, and is quick to import."""

from fracta_strategies.base import Strategy, StrategyContext, step
from fracta_strategies.mcp_client import MCPGatewayClient, MCPGatewayConnectionError, MCPToolError

__all__ = [
    "MCPGatewayClient",
    "MCPGatewayConnectionError",
    "MCPToolError",
    "Strategy",
    "StrategyContext",
    "step",
]
