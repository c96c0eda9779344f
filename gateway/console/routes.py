"""Signing in and out. All else that the console does goes through the REST API."""

import msgspec
from redis import RedisError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from gateway.access.failed_logins import STRANGER, FailedLogins
from gateway.api import problems
from gateway.api.calling import endpoint, source_ip
from gateway.console import oidc
from gateway.console.pages import static_file
from gateway.console.sessions import SESSION_SECONDS, Sessions, cookie_name, is_secure
from gateway.toolkit.feature import Caller, Host, Refusal, ToolError

SESSION = "/console/session"


async def ways_in(request: Request) -> Response:
    return JSONResponse({"oidc": request.app.state.host.use(oidc.Provider).is_offered})


async def sign_in(request: Request) -> Response:
    host: Host = request.app.state.host
    try:
        caller, cookie, csrf = await host.use(Sessions).open(_code_in(await request.body()))
    except (ToolError, RedisError) as error:
        if isinstance(error, Refusal):
            host.use(FailedLogins).record(STRANGER, "authenticate", {}, error, source_ip(request))
        return problems.of_error(host, error)
    host.record(caller, "console.sign_in", {}, source_ip=source_ip(request))
    response = JSONResponse({"csrf": csrf}, 201, {"Cache-Control": "no-store"})
    response.set_cookie(
        cookie_name(request),
        cookie,
        SESSION_SECONDS,
        secure=is_secure(request),
        httponly=True,
        samesite="strict",
    )
    return response


def _code_in(body: bytes) -> str:
    """A malformed body is one more wrong code."""
    try:
        return msgspec.json.decode(body, type=dict[str, str]).get("code", "")
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ""


async def who(_: Request, caller: Caller) -> Response:
    return JSONResponse({"name": caller.name, "roles": caller.effective_roles})


async def sign_out(request: Request, caller: Caller) -> Response:
    host: Host = request.app.state.host
    await host.use(Sessions).close(request)
    host.record(caller, "console.sign_out", {}, source_ip=source_ip(request))
    response = Response(status_code=204)
    response.delete_cookie(cookie_name(request), secure=is_secure(request), httponly=True)
    return response


ROUTES = [
    Route("/", static_file),
    Route("/console/static/{path:path}", static_file),
    Route("/console/ways-in", ways_in),
    Route(SESSION, sign_in, methods=["POST"]),
    Route(SESSION, endpoint(who)),
    Route(SESSION, endpoint(sign_out), methods=["DELETE"]),
    Route(oidc.START, oidc.start),
    Route(oidc.CALLBACK, oidc.finish),
]
