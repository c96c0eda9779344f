"""What a step gets from `ctx.mcp.call_tool`, and the code that makes data of it."""

import ast
import csv
import io
import json
from dataclasses import dataclass
from typing import Any

from strategies.staging.paths import MISSING, parse_json
from strategies.staging.replies.documents import page_of
from strategies.staging.replies.page import BadReply, Page
from strategies.staging.table import Layout
from strategies.tables.compiler.arguments import Path
from strategies.tables.compiler.flows import subscripts, value_at
from strategies.tables.compiler.python_text import Code, ForEach, Invocation, source


@dataclass(frozen=True)
class Result:
    returned: Any
    """By `ctx.mcp.call_tool`."""
    value: Any
    notation: str = ""

    def decoding(self, call: Invocation) -> Any:
        match self.notation:
            case "python":
                return Invocation("ast.literal_eval", [call])
            case "csv":
                return Invocation("list", [Invocation("csv.DictReader", [Invocation("io.StringIO", [call])])])
            case "blocks":
                return ForEach(Code('json.loads(block["text"])'), f"for block in {source(call, ' ' * 12)}")
        return call


def result_of(returned: Any) -> Result:
    if isinstance(returned, str):
        if isinstance(literal := _literal(returned), list | dict):
            return Result(returned, literal, "python")
        if rows := _csv(returned):
            return Result(returned, rows, "csv")
    elif isinstance(returned, list) and returned and all(map(_is_text_block, returned)):
        values = [parse_json(block["text"]) for block in returned]
        if MISSING not in values:
            return Result(returned, values, "blocks")
    return Result(returned, returned)


def rows_of(name: str, value: Any) -> tuple[Any, list[Any]]:
    """The expression that makes rows of the step `name`, and the rows that it gives for `value`."""
    if not isinstance(value, list | dict):
        column = "text" if isinstance(value, str) else "value"
        return [{column: Code(name)}], [{column: value}]
    path = rows_path(value)
    if path is None:
        return [Code(name)], [value]
    return Code(name + subscripts(path)), value_at(value, path)


def rows_path(value: list[Any] | dict[str, Any]) -> Path | None:
    """Where the list of rows is, or None if the value is one row."""
    if isinstance(value, list):
        return ()
    try:
        found = page_of(value, Layout(), lambda *_: Page([], "text"))
        path = tuple(found.items_path.split(".")) if found.items_path else None
        rows = value_at(value, path) if path else None
    except (BadReply, LookupError, TypeError):
        return None
    return path if isinstance(rows, list) and all(isinstance(row, dict) for row in rows) else None


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
        return value if json.loads(json.dumps(value)) == value else None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _csv(text: str) -> list[dict[str, str]]:
    try:
        rows = list(csv.DictReader(io.StringIO(text)))
    except csv.Error:
        return []
    regular = all(len(row) > 1 and None not in row and None not in row.values() for row in rows)
    return rows if regular and rows and not any(name.startswith(" ") for name in rows[0]) else []


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)
