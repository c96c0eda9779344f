"""A stdio MCP server that only lists tools. Usage: catalogue.py FILE, a JSON object of names and descriptions."""

import json
import sys
from pathlib import Path

descriptions = json.loads(Path(sys.argv[1]).read_text())
tools = [
    {"name": name, "description": text, "inputSchema": {"type": "object"}}
    for name, text in descriptions.items()
]
hello = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "list", "version": "1"},
}
results = {"initialize": hello, "tools/list": {"tools": tools}, "ping": {}}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        outcome = (
            {"error": {"code": -32601, "message": "Method not found"}}
            if result is None
            else {"result": result}
        )
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
