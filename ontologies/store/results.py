"""Turns FalkorDB's replies into JSON values."""

import asyncio
import math
from dataclasses import dataclass
from datetime import date, time
from typing import Any

from falkordb import Edge, Node, Path
from falkordb.asyncio.graph import AsyncGraph
from falkordb.asyncio.query_result import parse_scalar
from redis.asyncio import Redis

_ROWS_PER_TURN = 100
_DURATION_PARTS = ("years", "months", "days", "hours", "minutes", "seconds")
_BOOKKEEPING = ("_changes", "_entries")


@dataclass(frozen=True)
class Result:
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    statistics: dict[str, int]


async def parse(reply: list[Any], client: Redis, graph: str, limit: int | None) -> Result:
    if isinstance(reply[-1], Exception):
        raise reply[-1]
    header, cells = reply[:2] if len(reply) > 1 else ([], [])
    names = AsyncGraph(client, graph)
    rows = []
    for number, row in enumerate(cells[:limit], 1):
        rows.append([plain(await parse_scalar(cell, names)) for cell in row])
        if number % _ROWS_PER_TURN == 0:
            await asyncio.sleep(0)
    counts = (line.partition(": ") for line in reply[-1] if "execution" not in line)
    statistics = {name.lower().replace(" ", "_"): int(count) for name, _, count in counts}
    return Result([name.strip() for _, name in header], rows, len(rows) < len(cells), statistics)


def plain(value: Any) -> Any:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case list():
            return [plain(item) for item in value]
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case Node():
            return {
                "id": value.id,
                "labels": value.labels or [],
                "properties": shown(plain(value.properties)),
            }
        case Edge():
            ends = {"from": value.src_node, "to": value.dest_node}
            return {
                "id": value.id,
                "type": value.relation,
                **ends,
                "properties": shown(plain(value.properties)),
            }
        case Path():
            return {"nodes": plain(value.nodes()), "edges": plain(value.edges())}
        case date() | time():
            return value.isoformat()
    return {part: getattr(value, part) for part in _DURATION_PARTS}


def shown(properties: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in properties.items() if name not in _BOOKKEEPING}
