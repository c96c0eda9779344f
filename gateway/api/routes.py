"""The HTTP routes of the API."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute

from gateway.api.calling import call_tool, endpoint, json_response, read_arguments
from gateway.api.epochs import EPOCH_ROUTES
from gateway.api.openapi import TOOLS, document
from gateway.api.stream import stream_events
from gateway.api.unrouted import Unrouted
from gateway.toolkit.feature import Call, Caller, Host, Reply
from gateway.wire.json import encode

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


async def post_tool(request: Request, caller: Caller) -> Response:
    name = request.path_params["name"]
    return await call_tool(request, caller, name, await read_arguments(request, caller, name))


async def list_tools(request: Request, caller: Caller) -> Response:
    host: Host = request.app.state.host
    definitions = [tool.definition for tool in host.tools.allowed(caller)]
    return json_response(host.masker.json(encode({"tools": definitions})))


async def openapi(request: Request, caller: Caller) -> Response:
    host: Host = request.app.state.host
    url = host.settings.public_url or str(request.base_url).rstrip("/")
    return json_response(host.masker.json(encode(document(host.tools.allowed(caller), url))))


async def metrics(request: Request, caller: Caller) -> Response:
    def as_text(_: Call, reply: Reply) -> Response:
        return Response(reply.structured["text"], media_type=PROMETHEUS_TEXT)

    return await call_tool(request, caller, "gateway_metrics", {}, as_text)


_RESOURCES = [
    Route(TOOLS, endpoint(list_tools)),
    Route(TOOLS + "/{name:path}", endpoint(post_tool), methods=["POST"]),
    *EPOCH_ROUTES,
    Route("/api/v1/openapi.json", endpoint(openapi)),
]
ROUTES: list[BaseRoute] = [
    *_RESOURCES,
    WebSocketRoute("/api/v1/events", stream_events),
    Route("/api/v1/{rest:path}", Unrouted(_RESOURCES)),
    Route("/metrics", endpoint(metrics)),
]
