"""The gateway as an OAuth resource server: its metadata, and the caller that a JWT stands for."""

import hashlib
import re
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from gateway.access.caller import Caller
from gateway.access.directory import token_hash
from gateway.access.oidc.provider import Json
from gateway.access.oidc.settings import OIDC, OidcSettings
from gateway.access.oidc.verifier import Verifier
from gateway.errors import Refusal
from gateway.features import Finding

if TYPE_CHECKING:
    from gateway.host import Host

METADATA_PATH = "/.well-known/oauth-protected-resource"
MAX_TOKEN_LENGTH = 32_000
MAX_REMEMBERED = 10_000
REMEMBERED_FOR = 60


class Oidc:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._settings: OidcSettings | None = None
        self._verifier: Verifier | None = None
        self._remembered: dict[str, tuple[Caller, float]] = {}

    def verifier(self, settings: OidcSettings) -> Verifier:
        if self._verifier is None or settings is not self._settings:
            self._settings, self._remembered = settings, {}
            ca_file = settings.ca_file and str(self._host.project.root / settings.ca_file)
            if not self._verifier or (self._verifier.issuer, self._verifier.ca_file) != (
                settings.issuer,
                ca_file,
            ):
                self._verifier = Verifier(settings.issuer, ca_file)
        return self._verifier

    async def holder(self, token: str, settings: OidcSettings) -> Caller:
        verifier, digest = self.verifier(settings), token_hash(token)
        remembered = self._remembered
        if (known := remembered.get(digest)) and known[1] > time.time():
            return known[0]
        claims = await verifier.verify(token, settings.audience or [f"{self._host.url}/mcp"])
        caller = await self.caller_of(claims, settings)
        if len(remembered) >= MAX_REMEMBERED:
            remembered.clear()
        remembered[digest] = (caller, min(float(claims["exp"]), time.time() + REMEMBERED_FOR))
        return caller

    async def caller_of(self, claims: Json, settings: OidcSettings) -> Caller:
        """The caller for verified claims. It is known by issuer and subject, and keeps its first name."""
        callers, roles = self._host.callers, roles_of(claims, settings)
        subject = hashlib.sha256(f"{claims['iss']}\n{claims['sub']}".encode()).hexdigest()[:24]
        known = callers.get(caller_id := f"oidc_{subject}")
        if known and known.roles != roles and callers.bar(known) != "revoked":
            await callers.replace(msgspec.structs.replace(known, roles=roles))
        name = name_of(claims, settings)
        if not roles:
            message = (
                f"{name} is in no group that has a role here. Ask an operator to map one in `oidc.roles`."
            )
            raise Refusal(message, rule=f"no role for {name}")
        if known:
            return msgspec.structs.replace(known, roles=roles)
        # People can often choose their name at the provider, so it must never make them somebody else.
        if (namesake := callers.named(name)) and namesake.id != caller_id:
            name = f"{name}+{subject[:8]}"
        caller = Caller(id=caller_id, name=name, kind="oidc", roles=roles, created=time.time())
        await callers.register(caller)
        return caller


def expiry_of(token: str) -> float | None:
    """Of a JWT that has been verified. None for any other token."""
    if token.count(".") != 2:
        return None
    import jwt

    return float(jwt.decode(token, options={"verify_signature": False})["exp"])


def name_of(claims: Json, settings: OidcSettings) -> str:
    wanted = [settings.name_claim] if settings.name_claim else ["preferred_username", "email"]
    name = next((str(value) for claim in wanted if (value := _claim(claims, claim))), claims["sub"])
    return re.sub(r"[^\w.@+-]|^\W", "_", name)[:87] or "_"


def roles_of(claims: Json, settings: OidcSettings) -> tuple[str, ...]:
    value = _claim(claims, settings.roles_claim)
    if isinstance(value, str):
        value = value.split() if settings.roles_claim in ("scope", "scp") else [value]
    groups = {"*", *map(str, value if isinstance(value, list | dict) else ())}
    return tuple(
        dict.fromkeys(role for group in settings.roles if group in groups for role in settings.roles[group])
    )


def _claim(claims: object, path: str) -> object:
    """Some providers name claims by URL, so a dot may be part of a name."""
    if not isinstance(claims, dict):
        return None
    outer, dot, inner = path.partition(".")
    return claims.get(path) if path in claims or not dot else _claim(claims.get(outer), inner)


async def oidc(host: "Host") -> AsyncIterator[Oidc]:
    yield Oidc(host)


async def authenticate(host: "Host", token: str) -> Caller | None:
    settings = host.settings[OIDC]
    if settings is None or token.count(".") != 2 or len(token) > MAX_TOKEN_LENGTH:
        return None
    return await host.use(Oidc).holder(token, settings)


async def findings(host: "Host") -> list[Finding]:
    if (settings := host.settings[OIDC]) is None:
        return []
    verifier = host.use(Oidc).verifier(settings)
    await verifier.refresh()
    problem = verifier.failure or (
        None if settings.roles else "Nobody gets a role. Map groups in `oidc.roles`."
    )
    return [Finding("oidc", problem is None, problem or f"{settings.issuer} publishes its keys")]


async def _metadata(request: Request) -> JSONResponse:
    """RFC 9728."""
    host: Host = request.app.state.host
    if (settings := host.settings[OIDC]) is None:
        return JSONResponse(
            {"error": "This gateway has no `oidc` settings, and takes only its own tokens."}, 404
        )
    metadata = {
        "resource": f"{host.url}/mcp",
        "resource_name": "Fracta",
        "authorization_servers": [settings.issuer],
        "bearer_methods_supported": ["header"],
        "scopes_supported": settings.scopes,
        "fracta_client_id": settings.client_id,
    }
    return JSONResponse({key: value for key, value in metadata.items() if value})


ROUTES = [Route(METADATA_PATH + suffix, _metadata) for suffix in ("/mcp", "")]
