"""Carries MCP between a client's stdio and the gateway's HTTP, in both protocol eras.

Messages pass as bytes. Each request has a thread and a connection, so that a slow call holds up no other.
"""

import base64
import http.client
import json
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from gateway.cli.client import Client

type Message = dict[str, Any]

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
INITIALIZED = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'
PARTING_SECONDS = 10
_FAILURES = (OSError, ValueError, http.client.HTTPException)


class Bridge:
    def __init__(self, gateway: Client, query: str, output: BinaryIO) -> None:
        self._gateway, self._output = gateway, output
        self._path = f"{urlsplit(gateway.url).path}/mcp{query}"
        self._writing, self._opening = threading.Lock(), threading.Lock()
        self._session: dict[str, str] = {}
        """The headers of an old-era session."""
        self._initialize = b""
        self._under_way: dict[str, socket.socket | None] = {}
        self._requests: list[threading.Thread] = []

    def run(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                self._take(line)
        deadline = time.monotonic() + PARTING_SECONDS
        for request in self._requests:
            request.join(max(deadline - time.monotonic(), 0))
        session, self._session = self._session, {}
        if session:
            with suppress(*_FAILURES), closing(self._gateway.connection(timeout=2)) as connection:
                self._send(connection, "DELETE", None, session)
        self._writing.acquire()  # No thread may be writing when the interpreter closes stdout.

    def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError) as error:
            self._fail(None, PARSE_ERROR, f"This line is not JSON ({error}). Send one message a line.")
            return
        if not isinstance(message, dict) or not isinstance(message.get("params") or {}, dict):
            self._fail(
                None, INVALID_REQUEST, "A message and its params are JSON objects. Send one message a line."
            )
        elif message.get("method") == "notifications/cancelled":
            self._cancel(message, line)
        elif "method" in message and "id" in message and message["method"] != "initialize":
            self._under_way[json.dumps(message["id"])] = None
            request = threading.Thread(target=self._forward, args=(message, line), daemon=True)
            self._requests = [*filter(threading.Thread.is_alive, self._requests), request]
            request.start()
        else:
            self._forward(message, line)  # In order: what follows may depend on it.

    def _cancel(self, message: Message, line: bytes) -> None:
        """Over HTTP, the modern era cancels by hanging up."""
        if self._session:
            self._forward(message, line)
        if wire := self._under_way.pop(json.dumps((message.get("params") or {}).get("requestId")), None):
            with suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)

    def _forward(self, message: Message, line: bytes) -> None:
        key = json.dumps(message["id"]) if "method" in message and "id" in message else None
        try:
            if message.get("method") == "initialize":
                self._initialize, self._under_way[key or ""] = line, None
                replies = self._open_session()
            else:
                replies = self._post(message, line, key)
            for reply in replies:
                if key:
                    self._deliver(reply, message["id"], key)
            problem = "it ended its reply early"
        except _FAILURES as error:
            problem = str(error) or type(error).__name__
        if key in self._under_way:
            del self._under_way[key]
            text = (
                f"The gateway at {self._gateway.url} did not answer ({problem}). Check it with: fracta status"
            )
            self._fail(message["id"], INTERNAL_ERROR, text)

    def _deliver(self, reply: bytes, request_id: object, key: str) -> None:
        decoded = json.loads(reply)
        if "method" not in decoded:
            self._under_way.pop(key, None)
            if "error" in decoded and decoded.get("id") is None:
                reply = json.dumps(decoded | {"id": request_id}).encode()  # Refused before its body was read.
        self._write(reply)

    def _post(self, message: Message, line: bytes, key: str | None) -> Iterator[bytes]:
        modern = _modern_headers(message)
        for may_reopen in (True, False):
            session = {} if modern else self._session
            with closing(self._gateway.connection()) as connection:
                connection.connect()
                if key and key not in self._under_way:
                    return  # Cancelled already.
                if key:
                    self._under_way[key] = connection.sock
                response = self._send(connection, "POST", line, modern or session)
                if not (session and response.status == 404 and may_reopen):
                    yield from _messages(response)
                    return
            self._reopen(session)

    def _reopen(self, lost: dict[str, str]) -> None:
        """The gateway has restarted or dropped the session, and a stdio client never initializes twice."""
        with self._opening:
            if self._session is lost:
                list(self._open_session())
                with closing(self._gateway.connection()) as connection:
                    self._send(connection, "POST", INITIALIZED, self._session)

    def _open_session(self) -> Iterator[bytes]:
        with closing(self._gateway.connection()) as connection:
            response = self._send(connection, "POST", self._initialize, {})
            for reply in _messages(response):
                if (result := json.loads(reply).get("result")) and (
                    session := response.getheader("Mcp-Session-Id")
                ):
                    self._session = {
                        "Mcp-Session-Id": session,
                        "MCP-Protocol-Version": result["protocolVersion"],
                    }
                    threading.Thread(target=self._listen, args=(self._session,), daemon=True).start()
                yield reply

    def _listen(self, session: dict[str, str]) -> None:
        """Passes on what the gateway sends unasked, for as long as the session lasts."""
        while self._session is session:
            with suppress(*_FAILURES), closing(self._gateway.connection()) as connection:
                response = self._send(connection, "GET", None, session)
                if response.status == 404:
                    self._reopen(session)
                elif response.status != 200:
                    return
                for message in _messages(response) if response.status == 200 else ():
                    self._write(message)
            time.sleep(1)

    def _send(
        self, connection: http.client.HTTPConnection, verb: str, body: bytes | None, more: dict[str, str]
    ) -> http.client.HTTPResponse:
        headers = {
            "Authorization": f"Bearer {self._gateway.token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "Fracta-Client": "stdio",  # Arguments are not mirrored into `Mcp-Param-*` headers.
            **({"Fracta-Agent": self._gateway.window} if self._gateway.window else {}),
        }
        connection.request(verb, self._path, body, headers | more)
        return connection.getresponse()

    def _fail(self, request_id: object, code: int, text: str) -> None:
        self._write(
            json.dumps(
                {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}
            ).encode()
        )

    def _write(self, message: bytes) -> None:
        # In JSON a raw line break is only ever white space.
        with self._writing, suppress(BrokenPipeError):
            self._output.write(message.translate(None, b"\r\n") + b"\n")
            self._output.flush()


def _modern_headers(message: Message) -> dict[str, str]:
    params = message.get("params") or {}
    meta = params.get("_meta")
    if not isinstance(meta, dict) or VERSION_KEY not in meta:
        return {}
    headers = {"MCP-Protocol-Version": str(meta[VERSION_KEY]), "Mcp-Method": str(message.get("method"))}
    if isinstance(name := params.get("name") or params.get("uri"), str):
        headers["Mcp-Name"] = f"=?base64?{base64.b64encode(name.encode(errors='replace')).decode()}?="
    return headers


def _messages(response: http.client.HTTPResponse) -> Iterator[bytes]:
    if "event-stream" in response.getheader("Content-Type", ""):
        data: list[bytes] = []
        for line in response:
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif not line.strip():
                if event := b"".join(data):
                    yield event
                data = []
    elif b'"jsonrpc"' in (body := response.read()):
        yield body
    elif response.status >= 400:
        raise ValueError(f"HTTP {response.status}: {body[:300].decode(errors='replace')}")
