"""The front door: checks every request, then hands it to the relay or to a feature's route."""

import asyncio

from redis import RedisError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from gateway.access.failed_logins import STRANGER, FailedLogins
from gateway.errors import Refusal
from gateway.host import Host
from gateway.http.bodies import BadBody, read_body
from gateway.http.origins import accepts_host, accepts_origin
from gateway.relay.endpoint import Relay
from gateway.settings.model import Settings


class Application:
    def __init__(self, host: Host, relay: Relay) -> None:
        self._host, self._relay = host, relay
        routes = [route for feature in host.features for route in feature.routes]
        self._routes = Starlette(routes=[Route("/healthz", _alive), Route("/readyz", _ready), *routes])
        self._routes.state.host = host
        self._accepted: tuple[Settings, bytes] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if (refusal := self._screen(headers)) is not None:
            await self._turn_away(scope, receive, send, *refusal)
        elif scope["type"] != "http":
            await self._routes(scope, receive, send)
        elif scope["path"] in ("/mcp", "/mcp/"):
            await self._relay(scope, receive, send, headers)
        else:
            try:
                body = await read_body(receive, headers, self._host.settings.http.max_body)
            except BadBody as error:
                await self._turn_away(scope, receive, send, error.status, str(error))
            else:
                await self._routes(scope, _replaying(body, receive), send)

    def _screen(self, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        settings, name = self._host.settings, headers.get(b"host", b"")
        accepted = self._accepted
        if accepted is None or accepted[0] is not settings or accepted[1] != name:
            if not accepts_host(settings, name.decode("latin-1")):
                return (
                    421,
                    "This Host is not one of the gateway's names. Set `public_url`, or add it to `http.hosts`.",
                )
            self._accepted = settings, name
        origin = headers.get(b"origin")
        if origin is not None and not accepts_origin(
            settings, origin.decode("latin-1"), name.decode("latin-1")
        ):
            return (
                403,
                "Pages of this Origin may not use the gateway. If they should, add it to `http.origins`.",
            )
        return None

    async def _turn_away(self, scope: Scope, receive: Receive, send: Send, status: int, detail: str) -> None:
        source_ip = scope["client"][0] if scope.get("client") else None
        self._host.use(FailedLogins).record(
            STRANGER, "request", {"path": scope["path"][:200]}, Refusal(detail, rule=detail), source_ip
        )
        if scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
            return
        problem = {"type": "about:blank", "title": "Request refused", "status": status, "detail": detail}
        response = JSONResponse(problem, status, {"Connection": "close"}, "application/problem+json")
        await response(scope, receive, send)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _alive(_request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _ready(request: Request) -> Response:
    host: Host = request.app.state.host
    waiting = []
    for name, store in (("state", host.stores.state), ("graph", host.stores.graph)):
        try:
            await asyncio.wait_for(store.set("fracta:ready", 1, ex=60), 2)
        except (RedisError, TimeoutError):
            waiting.append(f"the {name} store")
    if host.audit.failure:
        waiting.append("the audit log")
    if not all(backend.settled.is_set() for backend in host.backends.all()):
        waiting.append("backends")
    return JSONResponse(
        {"status": "waiting" if waiting else "ready", "waiting_for": waiting}, 503 if waiting else 200
    )
