"""Finds out who sent a request. The token is the identity."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from starlette.requests import HTTPConnection

from gateway.access.caller import Caller
from gateway.access.failed_logins import STRANGER, FailedLogins
from gateway.access.oidc.resource import METADATA_PATH, expiry_of
from gateway.access.oidc.settings import OIDC
from gateway.console.sessions import Sessions, comes_from_console
from gateway.errors import Refusal, ToolError, Unauthenticated

if TYPE_CHECKING:
    from gateway.host import Host

NO_TOKEN = "no token"


async def identify(host: "Host", authorization: str, window: str | None, source_ip: str | None) -> Caller:
    """Raises `Unauthenticated`, or another `Refusal` for a bad window name, having audited the attempt."""
    caller = STRANGER
    try:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            message = (
                "Send `Authorization: Bearer TOKEN`. `fracta token create NAME --role agent` makes a token."
            )
            raise Unauthenticated(message, rule=NO_TOKEN)
        caller = host.callers.holder(token) or await _ask_features(host, token)
        if reason := host.callers.bar(caller):
            raise Unauthenticated(f"This token is {reason}. Ask an operator for access.", rule=reason)
        if window:
            try:
                caller = await host.callers.window(caller, window)
            except ToolError as error:
                raise Refusal(f"Fracta-Agent: {error}", error.kind, rule="bad window") from None
    except Refusal as refusal:
        host.use(FailedLogins).record(caller, "authenticate", {}, refusal, source_ip)
        raise
    host.callers.sighted(caller)
    return caller


async def authenticate(request: HTTPConnection) -> Caller:
    """`identify`, for a route's request or WebSocket, which may have a console session instead."""
    headers, source_ip = request.headers, request.client.host if request.client else None
    host: Host = request.app.state.host
    if not comes_from_console(request):
        return await identify(host, headers.get("authorization", ""), headers.get("fracta-agent"), source_ip)
    try:
        return host.use(Sessions).holder(request)
    except Refusal as refusal:
        host.use(FailedLogins).record(STRANGER, "authenticate", {}, refusal, source_ip)
        raise


def lapse_check(host: "Host", authorization: str) -> Callable[[], bool]:
    """For a stream: says whether the token that `identify` accepted has since expired or been replaced."""
    token = authorization.partition(" ")[2].strip()
    if (expiry := expiry_of(token)) is not None:
        return lambda: time.time() >= expiry
    return lambda: host.callers.holder(token) is None


def challenge(host: "Host", problem: Unauthenticated) -> str:
    """The `WWW-Authenticate` header of a 401."""
    fields = {"realm": "fracta", "error": None if problem.rule == NO_TOKEN else "invalid_token"}
    if oidc := host.settings[OIDC]:
        fields |= {"resource_metadata": f"{host.url}{METADATA_PATH}/mcp", "scope": " ".join(oidc.scopes)}
    return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)


async def _ask_features(host: "Host", token: str) -> Caller:
    for feature in host.features:
        if feature.authenticate and (caller := await feature.authenticate(host, token)):
            return caller
    raise Unauthenticated(
        "This token is not known here. Check it, or ask for a new one.", rule="unknown token"
    )
