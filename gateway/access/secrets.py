"""Secrets, encrypted at rest, and the `${...}` references that settings make to them."""

import base64
import hashlib
import os
import re
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.access.masking import Masker
from gateway.errors import ToolError
from gateway.project import Project, create_private
from gateway.stores.mirror import Mirror

REFERENCE = re.compile(r"\$\{(secret|env|file):([^}]+)\}")


def master_key(project: Project) -> bytes:
    if text := os.environ.get("FRACTA_KEY"):
        return text.encode()
    return create_private(project.home / "key", base64.b64encode(os.urandom(32))).strip()


def resolve_local(kind: str, name: str, project: Project) -> str:
    """The value of an `${env:...}` or `${file:...}` reference."""
    if kind == "env":
        if name not in os.environ:
            raise ToolError(f"The variable {name} is not set. Set it where the gateway starts.", "not_found")
        return os.environ[name]
    try:
        return (project.root / os.path.expanduser(name)).read_text("utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise ToolError(f"${{{kind}:{name}}} cannot be read: {error}. Check the path.", "not_found") from None


class Secrets:
    def __init__(self, mirror: Mirror, project: Project, masker: Masker) -> None:
        self._project, self._masker = project, masker
        self._key = master_key(project)
        self._cipher = AESGCM(self.key_for("secrets"))
        self._sealed = mirror.shared("secrets", bytes)
        self._sealed.watch(self._learn)

    def key_for(self, purpose: str) -> bytes:
        """A 32-byte key that is the same on every replica, and across restarts."""
        return hashlib.blake2b(purpose.encode(), key=hashlib.sha256(self._key).digest(), digest_size=32).digest()

    def names(self) -> list[str]:
        return sorted(self._sealed)

    def get(self, name: str) -> str | None:
        if (sealed := self._sealed.get(name)) is None:
            return None
        try:
            return self._cipher.decrypt(sealed[:12], sealed[12:], name.encode()).decode()
        except InvalidTag:
            raise ToolError(
                f"The secret {name!r} was stored under another key. Restore that key, or set the secret again.",
                "unavailable",
            ) from None

    async def set(self, name: str, value: str) -> None:
        nonce = os.urandom(12)
        await self._sealed.put(name, nonce + self._cipher.encrypt(nonce, value.encode(), name.encode()))

    async def delete(self, name: str) -> bool:
        return await self._sealed.delete(name)

    def watch(self, callback: Callable[[str], None]) -> None:
        self._sealed.watch(callback)

    def resolve(self, text: str, *, mask: bool = True) -> str:
        """Fills in references. With `mask`, what variables and files supply is hidden like a secret."""

        def value_of(reference: re.Match[str]) -> str:
            kind, name = reference.groups()
            if kind != "secret":
                value = resolve_local(kind, name, self._project)
                if mask and not value.startswith(("/", "~")):
                    self._masker.learn(value)
                return value
            if (secret := self.get(name)) is None:
                raise ToolError(f"The secret {name!r} is not set. Run: fracta secret set {name}", "not_found")
            return secret

        return REFERENCE.sub(value_of, text)

    def _learn(self, name: str) -> None:
        try:
            self._masker.learn(self.get(name) or "")
        except ToolError:
            return  # Whoever needs the value is told.
