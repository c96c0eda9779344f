"""MCP over stdio for two tools. The SDK would take ten times as long to start, and would re-encode rows."""

import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import msgspec

from catalog.files.request import List, Read, Unreadable
from catalog.files.tools import Files

type Json = dict[str, Any]

VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
WORKERS = 4


class Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: Json | None = None


class Fault(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.error = {"code": code, "message": message}


class Server:
    def __init__(self, files: Files) -> None:
        self._tools: dict[str, tuple[type, Callable[[Any], Json]]] = {
            "read": (Read, files.read),
            "list": (List, files.list),
        }
        self._writing = threading.Lock()

    def serve(self) -> None:
        with ThreadPoolExecutor(WORKERS) as workers:
            for line in filter(bytes.strip, sys.stdin.buffer):
                try:
                    message = msgspec.json.decode(line, type=Message)
                except (ValueError, RecursionError) as error:
                    self._send(None, {"error": Fault(-32700, f"Not a JSON-RPC request: {error}").error})
                    continue
                if message.id is None or message.method is None:
                    continue
                if message.method == "tools/call":
                    workers.submit(self._answer, message)
                else:
                    self._answer(message)

    def _answer(self, message: Message) -> None:
        try:
            self._send(message.id, {"result": self._result(message.method, message.params or {})})
        except Fault as fault:
            self._send(message.id, {"error": fault.error})
        except Exception as error:  # noqa: BLE001
            traceback.print_exc()
            self._send(message.id, {"error": Fault(-32603, f"Internal error: {error!r}").error})

    def _result(self, method: str | None, params: Json) -> Json:
        match method:
            case "initialize":
                wanted = params.get("protocolVersion")
                return {
                    "protocolVersion": wanted if wanted in VERSIONS else VERSIONS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "fracta-files", "version": version("fracta")},
                }
            case "ping":
                return {}
            case "tools/list":
                return {"tools": [_definition(name, shape) for name, (shape, _) in self._tools.items()]}
            case "tools/call":
                return self._call(str(params.get("name")), params.get("arguments") or {})
        raise Fault(-32601, f"Method not found: {method}")

    def _call(self, name: str, arguments: Json) -> Json:
        if name not in self._tools:
            raise Fault(-32602, f"Unknown tool: {name}")
        shape, run = self._tools[name]
        try:
            given = {key: value for key, value in arguments.items() if value is not None}
            data = msgspec.json.encode(run(msgspec.convert(given, shape, strict=False)))
        except msgspec.ValidationError as error:
            known = ", ".join(field.name for field in msgspec.structs.fields(shape))
            return _failure(f"{name} failed: {error}. Correct the arguments, which are: {known}.")
        except Unreadable as error:
            return _failure(f"{name} failed: {error}")
        return {"content": [{"type": "text", "text": data.decode()}], "structuredContent": msgspec.Raw(data)}

    def _send(self, request_id: int | str | None, outcome: Json) -> None:
        line = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **outcome}) + b"\n"
        with self._writing:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def _failure(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def _definition(name: str, shape: type) -> Json:
    schema = msgspec.json.schema(shape)["$defs"][shape.__name__]
    properties = {key: _without_null(inner) for key, inner in schema["properties"].items()}
    return {
        "name": name,
        "description": " ".join(inspect.cleandoc(shape.__doc__ or "").split()),
        "inputSchema": {"type": "object", "properties": properties, "required": schema["required"]},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }


def _without_null(schema: Json) -> Json:
    """An optional argument as a plain one, which every client can show."""
    present: Json = next((branch for branch in schema.get("anyOf", ()) if branch.get("type") != "null"), {})
    return (
        {"type": "string"}
        | present
        | {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
    )
