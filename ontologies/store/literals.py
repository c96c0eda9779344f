"""Writes JSON values as Cypher. FalkorDB takes parameters as text, so this is all that keeps data as data."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec

from gateway.toolkit.feature import ToolError

MAX_INTEGER = 2**63 - 1
MAX_DEPTH = 32


class Rows(list[Any]):
    """Lists of values that are already checked and hold no map, which take a much faster path."""


def quoted(name: str) -> str:
    if not name or "`" in name or "\0" in name:
        raise ToolError(f"{name[:80]!r} cannot be a name or key in the graph. Give one without backticks.")
    return f"`{name}`"


def with_parameters(statement: str, parameters: Mapping[str, object]) -> str:
    header = " ".join(f"{quoted(name)}={literal(value)}" for name, value in parameters.items())
    return f"CYPHER {header} {statement}" if header else statement


def literal(value: object, depth: int = 0) -> str:
    if depth > MAX_DEPTH:
        raise ToolError(f"A value is nested deeper than {MAX_DEPTH} levels. Flatten it.")
    match value:
        case str():
            if "\0" in value:
                raise ToolError("The graph cannot hold text with a NUL character. Remove it.")
            return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        case None | bool():
            return "null" if value is None else str(value).lower()
        case int() if -MAX_INTEGER - 1 <= value <= MAX_INTEGER:
            return str(value)
        case float() if math.isfinite(value):
            return repr(float(value))
        case Rows() if "\\u00" not in (text := msgspec.json.encode(value).decode()):
            # JSON arrays are Cypher lists, except that Cypher does not read \u escapes.
            return text
        case list() | tuple():
            return "[" + ",".join(literal(item, depth + 1) for item in value) + "]"
        case dict():
            return (
                "{"
                + ",".join(f"{quoted(key)}:{literal(item, depth + 1)}" for key, item in value.items())
                + "}"
            )
    raise ToolError(
        f"The graph cannot hold {str(value)[:40]}. Send it as text, or as a number within 64 bits."
    )
