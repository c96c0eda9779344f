"""Fills in a server's `${...}` references, at the last moment before it needs them."""

import re

from gateway.access.secrets import Secrets
from gateway.settings.servers import ServerSettings

_CREDENTIAL = re.compile(r"auth|token|key|secret|passw|credential|cookie", re.IGNORECASE)


def filled_in(settings: ServerSettings, secrets: Secrets) -> ServerSettings:
    """Stored secrets are always masked; variables and files when they fill a header or a credential's name."""

    def plain(text: str | None) -> str | None:
        return text and secrets.resolve(text, mask=False)

    def resolved(name: str, text: str) -> str:
        return secrets.resolve(text, mask=bool(_CREDENTIAL.search(f"{name} {text}")))

    return settings.model_copy(
        update={
            "command": plain(settings.command),
            "cwd": plain(settings.cwd),
            "ca_file": plain(settings.ca_file),
            "url": settings.url and resolved("", settings.url),
            "args": [resolved(*pair) for pair in zip(["", *settings.args], settings.args, strict=False)],
            "env": {name: resolved(name, text) for name, text in settings.env.items()},
            "headers": {name: secrets.resolve(text) for name, text in settings.headers.items()},
        }
    )
