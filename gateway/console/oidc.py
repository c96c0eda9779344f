"""Signs people in through their provider: the code flow with PKCE, which ends in a one-time link."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from urllib.parse import urlencode

from redis import RedisError
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gateway.access.failed_logins import STRANGER, FailedLogins
from gateway.access.oidc.provider import discover
from gateway.access.oidc.resource import Oidc
from gateway.access.oidc.settings import OIDC, OidcSettings
from gateway.access.oidc.signin import PATIENCE, SignIn
from gateway.access.oidc.verifier import KEYS_FRESH_FOR
from gateway.api.calling import source_ip
from gateway.console.sessions import Sessions, cookie_name, is_secure
from gateway.toolkit.feature import Caller, Host, Refusal, ToolError

START, CALLBACK = "/console/oidc", "/console/oidc/callback"
_ATTEMPT = "attempt"


class Provider:
    """Remembers what the provider publishes, since anyone may ask to sign in."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._known: tuple[OidcSettings, float, SignIn] | None = None
        self._discovering = asyncio.Lock()

    @property
    def is_offered(self) -> bool:
        settings = self._host.settings[OIDC]
        return settings is not None and settings.client_id is not None

    async def flow(self) -> tuple[OidcSettings, SignIn]:
        host, settings = self._host, self._host.settings[OIDC]
        if settings is None or settings.client_id is None:
            raise ToolError("No provider is set up here. Ask an operator to set `oidc.client_id`.")
        async with self._discovering:
            if not self._known or self._known[0] is not settings or self._known[1] < time.monotonic():
                ca_file = host.use(Oidc).verifier(settings).ca_file
                metadata = await asyncio.to_thread(discover, settings.issuer, ca_file)
                offered = metadata.get("scopes_supported", ["openid"])
                identity = [scope for scope in ("openid", "profile", "email") if scope in offered]
                scope = " ".join(dict.fromkeys([*identity, *settings.scopes]))
                flow = SignIn(metadata, settings.client_id, f"{host.url}/mcp", scope, ca_file)
                self._known = settings, time.monotonic() + KEYS_FRESH_FOR, flow
            return settings, self._known[2]


async def provider(host: Host) -> AsyncIterator[Provider]:
    yield Provider(host)


async def start(request: Request) -> Response:
    """The attempt's secrets stay in the browser, so any replica can finish it and no other browser can."""
    host: Host = request.app.state.host
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    try:
        _, flow = await host.use(Provider).flow()
        response = RedirectResponse(flow.authorization_url(host.url + CALLBACK, state, verifier), 303)
    except ToolError as error:
        return _failure(request, error)
    name = cookie_name(request, _ATTEMPT)
    response.set_cookie(name, f"{state}.{verifier}", PATIENCE, secure=is_secure(request), httponly=True)
    return response


async def finish(request: Request) -> Response:
    host: Host = request.app.state.host
    try:
        response: Response = RedirectResponse(await host.use(Sessions).link(await _person(request)), 303)
    except ToolError as error:
        response = _failure(request, error)
    except RedisError:
        response = _failure(request, ToolError("The state store did not answer. Try again.", "unavailable"))
    response.delete_cookie(cookie_name(request, _ATTEMPT), secure=is_secure(request), httponly=True)
    return response


async def _person(request: Request) -> Caller:
    host: Host = request.app.state.host
    answer = dict(request.query_params)
    state, _, verifier = request.cookies.get(cookie_name(request, _ATTEMPT), "").partition(".")
    if not verifier or not secrets.compare_digest(state.encode(), answer.get("state", "").encode()):
        raise ToolError(f"This browser did not start that sign-in, or took too long. Start at {host.url}.")
    settings, flow = await host.use(Provider).flow()
    granted = await asyncio.to_thread(flow.redeem, answer, host.url + CALLBACK, verifier)
    caller = await host.use(Oidc).holder(str(granted["access_token"]), settings)
    if reason := host.callers.bar(caller):
        raise ToolError(f"{caller.name} is {reason}. Ask an operator for access.", "forbidden")
    return caller


def _failure(request: Request, error: ToolError) -> Response:
    host: Host = request.app.state.host
    problem = str(error)[:300]
    host.use(FailedLogins).record(
        STRANGER, "authenticate", {}, Refusal(problem, rule=problem), source_ip(request)
    )
    return RedirectResponse(f"/#/sign-in?{urlencode({'problem': problem})}", 303)
