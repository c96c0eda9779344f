"""Tools that store secrets. None reads one back."""

import re
from typing import Annotated

from pydantic import Field

from gateway.access.spellings import MIN_LENGTH
from gateway.settings.validation import suggestion
from gateway.toolkit.feature import Call, Host, Json, ToolError, tool

MAX_SECRET_LENGTH = 65_536


@tool(sensitive=["value"], destructive=True)
async def secret_set(call: Call, name: str, value: Annotated[str, Field(min_length=1)]) -> Json:
    """Store a secret, encrypted, for `${secret:NAME}` in a server's settings. Servers that use it restart."""
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}", name):
        raise ToolError(
            f"{name[:130]!r} is not a secret's name. Use up to 128 letters, digits, '.', '-' and '_'."
        )
    if len(value) > MAX_SECRET_LENGTH or "\0" in value:
        raise ToolError(f"A secret is text of up to {MAX_SECRET_LENGTH:,} characters. Check what was passed.")
    await call.host.secrets.set(name, value)
    return {"name": name, "used_by": _users(call.host, name), "masked": len(value) >= MIN_LENGTH}


@tool(roles=["auditor"], read_only=True)
async def secret_list(call: Call) -> Json:
    """List the secrets' names, and the servers that use each."""
    return {
        "secrets": [{"name": name, "used_by": _users(call.host, name)} for name in call.host.secrets.names()]
    }


@tool(destructive=True)
async def secret_delete(call: Call, name: str) -> Json:
    """Delete a secret. Servers that use it stop until it is set again."""
    if not await call.host.secrets.delete(name):
        raise ToolError(
            f"There is no secret {name!r}. {suggestion(name, call.host.secrets.names())}", "not_found"
        )
    return {"name": name, "used_by": _users(call.host, name)}


def _users(host: Host, secret: str) -> list[str]:
    return [backend.name for backend in host.backends.all() if backend.uses_secret(secret)]
