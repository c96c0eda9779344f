"""From an HTTP request to a call, and from its reply to a response."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec
from redis import RedisError
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response

from gateway.api import problems
from gateway.toolkit.feature import Call, Caller, Host, Json, Refusal, Reply, ToolError, authenticate
from gateway.wire.json import decode, nests_deeper

type Endpoint = Callable[[Request], Awaitable[Response]]

CALL_ID = "Fracta-Call-Id"
TRACE_HEADERS = ("traceparent", "tracestate", "baggage")
CLIENT_LEFT = 499
_BOM = b"\xef\xbb\xbf"


def endpoint(handle: Callable[[Request, Caller], Awaitable[Response]]) -> Endpoint:
    """Authenticates first, and answers any failure with problem details."""

    async def respond(request: Request) -> Response:
        host: Host = request.app.state.host
        try:
            response = await handle(request, await authenticate(request))
        except (ToolError, RedisError) as error:
            response = problems.of_error(host, error)
        except ClientDisconnect:
            response = Response(status_code=CLIENT_LEFT)
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return response

    return respond


def json_response(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")


def result_of(call: Call, reply: Reply) -> Response:
    """A built-in's object, or a backend's whole MCP result, whose content an object could not hold."""
    structured = None if call.tool.is_backend else reply.fields.get("structuredContent")
    return json_response(reply.body if structured is None else bytes(structured))


async def call_tool(
    request: Request,
    caller: Caller,
    name: str,
    arguments: Json,
    present: Callable[[Call, Reply], Response] = result_of,
) -> Response:
    host: Host = request.app.state.host
    call = Call(host, caller, await host.find(name), arguments, source_ip(request))
    if trace := {header: request.headers[header] for header in TRACE_HEADERS if header in request.headers}:
        call.extra = {"_meta": trace}
    try:
        reply = await _while_connected(request, call)
        failed = reply.is_error
        response = (
            problems.of_reply(host, reply, from_backend=call.tool.is_backend)
            if failed
            else present(call, reply)
        )
    except ToolError as error:
        response = problems.of_error(host, error)
    response.headers[CALL_ID] = call.id
    return response


async def read_arguments(request: Request, caller: Caller, name: str) -> Json:
    """The body as an object. One that is not is audited as a refused call of `name`."""
    host: Host = request.app.state.host
    body = (await request.body()).removeprefix(_BOM)
    try:
        return _parse(body, request.headers.get("content-type", ""), host.settings.http.max_depth)
    except ToolError as error:
        host.record(
            caller,
            name[:256],
            {},
            Refusal(str(error), error.kind, rule="malformed request"),
            source_ip(request),
        )
        raise


def _parse(body: bytes, content_type: str, max_depth: int) -> Json:
    if not body.strip():
        return {}
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise problems.UnsupportedMediaType("Send the arguments with `Content-Type: application/json`.")
    too_deep = ToolError(f"The body nests deeper than {max_depth} levels (`http.max_depth`). Flatten it.")
    try:
        arguments = decode(body)
    except RecursionError:
        raise too_deep from None
    except (msgspec.DecodeError, ValueError) as error:
        raise ToolError(
            f"The body is not JSON in UTF-8 ({error}). Send the arguments as one object."
        ) from None
    if not isinstance(arguments, dict):
        raise ToolError('The body is JSON but not an object. Send the arguments as {"name": value}.')
    if nests_deeper(arguments, max_depth):
        raise too_deep
    return arguments


async def _while_connected(request: Request, call: Call) -> Reply:
    """A client that leaves cancels its call, or a waiting inbox would hand its mail to nobody."""
    running = asyncio.create_task(call.host.path.run(call))
    watching = asyncio.create_task(_disconnection(request))
    try:
        await asyncio.wait((running, watching), return_when=asyncio.FIRST_COMPLETED)
        if not running.done():
            raise ClientDisconnect
        return running.result()
    finally:
        running.cancel()
        watching.cancel()


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def source_ip(request: HTTPConnection) -> str | None:
    return request.client.host if request.client else None
