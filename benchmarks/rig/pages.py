"""A stdio MCP server that serves any number of log rows from pages made in advance, so that it costs little."""

import json
import random
import sys
from datetime import UTC, datetime
from typing import Any

PAGE_ROWS = 10_000
DISTINCT_PAGES = 10


def results() -> list[bytes]:
    """MCP results whose text is a page of rows as JSON."""
    chance = random.Random(0)

    def row(number: int) -> dict[str, Any]:
        return {
            "id": number,
            "time": datetime.fromtimestamp(1_700_000_000 + number, UTC).isoformat(),
            "source": {"ip": f"10.0.{chance.randrange(256)}.{chance.randrange(256)}"},
            "user": f"user-{chance.randrange(5000)}",
            "action": chance.choice(["login", "read", "write", "delete"]),
            "seconds": round(chance.random() * 10, 3),
            "allowed": chance.random() < 0.9,
            "error": chance.choice([None, None, None, "AccessDenied"]),
        }

    pages = (
        [row(page * PAGE_ROWS + number) for number in range(PAGE_ROWS)] for page in range(DISTINCT_PAGES)
    )
    return [text_result({"rows": rows}) for rows in pages]


def text_result(value: object) -> bytes:
    return json.dumps(
        {"content": [{"type": "text", "text": json.dumps(value, separators=(",", ":"))}]}
    ).encode()


def main() -> None:
    pages = results()
    schema = {
        "type": "object",
        "properties": {name: {"type": "integer"} for name in ("count", "offset", "limit")},
    }
    fixed = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "pages", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "rows", "inputSchema": schema}]},
    }
    for message in (message for message in map(json.loads, sys.stdin) if "id" in message):
        if message["method"] == "tools/call":
            given = message["params"]["arguments"]
            page = pages[given["offset"] // PAGE_ROWS % DISTINCT_PAGES]
            outcome = b'"result":' + (page if given["offset"] < given["count"] else text_result({"rows": []}))
        elif message["method"] in fixed:
            outcome = b'"result":' + json.dumps(fixed[message["method"]]).encode()
        else:
            outcome = b'"error":{"code":-32601,"message":"Method not found"}'
        sys.stdout.buffer.write(
            b'{"jsonrpc":"2.0","id":%s,%s}\n' % (json.dumps(message["id"]).encode(), outcome)
        )
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
