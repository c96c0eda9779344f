"""FastMCP's proxy at its best: one shared client, JSON replies, uvloop. Usage: fastmcp_peer.py PORT URL"""

import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def serve(port: int, target: str) -> None:
    async with Client(target) as client:
        app = create_proxy(client).http_app(json_response=True)
        config = uvicorn.Config(app, port=port, http="httptools", access_log=False, log_level="warning")
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
