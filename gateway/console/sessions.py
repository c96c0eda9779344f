"""One-time sign-in codes, and the sessions that they open. The store has only their hashes."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import msgspec
from redis import RedisError
from starlette.requests import HTTPConnection

from gateway.access.caller import Caller
from gateway.access.directory import token_hash
from gateway.errors import Refusal, Unauthenticated
from gateway.stores.mirror import Shared

if TYPE_CHECKING:
    from gateway.host import Host

CODE_SECONDS = 600
SESSION_SECONDS = 12 * 3600
SESSIONS_PER_CALLER = 20
CSRF_HEADER = "fracta-csrf"
SIGN_IN_AGAIN = "Run `fracta console` for a new link, or sign in again."


class Session(msgspec.Struct, frozen=True):
    caller_id: str
    token_digest: str | None
    """Of the caller's token, so that replacing a leaked one also ends what was opened with it."""
    expires: float
    csrf_digest: str = ""


class Sessions:
    """A session has two secrets: a cookie, and a CSRF token that the page is given once.

    Browsers send a host's cookies to all of its ports, so on loopback the cookie alone must open nothing.
    """

    def __init__(self, host: "Host", table: Shared[Session]) -> None:
        self._host, self._table = host, table

    async def link(self, caller: Caller) -> str:
        """The code is in the fragment, which no proxy logs and no link preview spends."""
        code, token_digest = secrets.token_urlsafe(32), self._host.callers.token_digest(caller)
        offer = Session(caller.id, token_digest, time.time() + CODE_SECONDS)
        await self._host.state.set(_code_key(code), msgspec.json.encode(offer), ex=CODE_SECONDS)
        return f"{self._host.url}/#/sign-in?code={code}"

    async def open(self, code: str) -> tuple[Caller, str, str]:
        """Spends the code. Returns the caller, the cookie's value and the CSRF token."""
        stored = await self._host.state.getdel(_code_key(code))
        offer = msgspec.json.decode(stored, type=Session) if stored else None
        if offer is None or (caller := self._caller(offer)) is None:
            message = f"This link has been used or has expired. {SIGN_IN_AGAIN}"
            raise Unauthenticated(message, rule="bad sign-in link")
        cookie, csrf = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        session = Session(caller.id, offer.token_digest, time.time() + SESSION_SECONDS, token_hash(csrf))
        await self._table.put(token_hash(cookie), session)
        own = sorted((each.expires, key) for key, each in self._table.items() if each.caller_id == caller.id)
        for _, key in own[:-SESSIONS_PER_CALLER]:
            await self._table.delete(key)
        return caller, cookie, csrf

    def holder(self, request: HTTPConnection) -> Caller:
        session = self._table.get(_session_key(request))
        if session is None or (caller := self._caller(session)) is None:
            raise Unauthenticated(f"Your session has ended. {SIGN_IN_AGAIN}", rule="session ended")
        if token_hash(_csrf_token(request)) != session.csrf_digest:
            message = (
                "The session's CSRF token is missing or wrong. Reload the console, or send a bearer token."
            )
            raise Refusal(message, rule="bad CSRF token")
        return caller

    async def close(self, request: HTTPConnection) -> None:
        await self._table.delete(_session_key(request))

    async def sweep(self) -> None:
        """Forgets ended sessions, so that lifting a block does not bring one back."""
        with contextlib.suppress(RedisError):  # They are refused meanwhile, and the next sweep gets them.
            for key in [key for key, session in self._table.items() if self._caller(session) is None]:
                await self._table.delete(key)

    def _caller(self, session: Session) -> Caller | None:
        callers = self._host.callers
        caller = callers.get(session.caller_id)
        if caller is None or session.expires <= time.time() or callers.bar(caller):
            return None
        return caller if callers.token_digest(caller) == session.token_digest else None


async def sessions(host: "Host") -> AsyncIterator[Sessions]:
    service = Sessions(host, await host.shared("console-sessions", Session))

    def sweep_soon() -> None:
        host.tasks.start(service.sweep())

    host.callers.on_barred(sweep_soon)
    yield service


def is_secure(request: HTTPConnection) -> bool:
    """Behind a proxy that ends TLS, only `public_url` tells."""
    public_url = request.app.state.host.settings.public_url or ""
    return request.url.is_secure or public_url.rstrip("/").lower() == f"https://{request.url.netloc.lower()}"


def cookie_name(request: HTTPConnection, purpose: str = "session") -> str:
    """The port keeps apart the gateways of one machine, and the prefix keeps sibling domains out."""
    prefix = "__Host-" if is_secure(request) else ""
    return f"{prefix}fracta-{purpose}-{request.url.port or 0}"


def comes_from_console(request: HTTPConnection) -> bool:
    return "authorization" not in request.headers and cookie_name(request) in request.cookies


def _csrf_token(request: HTTPConnection) -> str:
    """A page cannot give a WebSocket a header."""
    if request.scope["type"] == "websocket":
        return request.query_params.get("csrf", "")
    return request.headers.get(CSRF_HEADER, "")


def _session_key(request: HTTPConnection) -> str:
    return token_hash(request.cookies.get(cookie_name(request), ""))


def _code_key(code: str) -> str:
    return f"fracta:console-code:{token_hash(code)}"
