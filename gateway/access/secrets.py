"""Secrets, encrypted at rest, and the `${...}` references that settings make to them."""

import asyncio
import os
import re
from collections.abc import Callable

from redis.asyncio.lock import Lock

from gateway.access.keyring import Keyring
from gateway.access.masking import Masker
from gateway.errors import ToolError
from gateway.project import Project
from gateway.stores.mirror import Mirror

WRITING = "fracta:secrets-lock"
REFERENCE = re.compile(r"\$\{(secret|env|file):([^}]+)\}")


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
        self._mirror, self._project, self._masker = mirror, project, masker
        self.keyring = Keyring(project.home)
        self._values: dict[str, str] = {}
        self._watchers: list[Callable[[str], None]] = []
        self._sealed = mirror.shared("secrets", bytes)
        self._sealed.watch(self._open)

    def key_for(self, purpose: str) -> bytes:
        """A 32-byte key that is the same on every replica, across restarts and across rotations."""
        return self.keyring.key_for(purpose)

    def names(self) -> list[str]:
        return sorted(self._sealed)

    def unreadable(self) -> list[str]:
        """The secrets that no key here opens."""
        return [name for name in self.names() if name not in self._values]

    def get(self, name: str) -> str | None:
        if name in self._sealed and name not in self._values:
            raise ToolError(
                f"The secret {name!r} was stored under another key. Restore that key, or set the secret again.",
                "unavailable",
            )
        return self._values.get(name)

    async def set(self, name: str, value: str) -> None:
        async with self._writing():
            self.keyring.reload()
            await self._sealed.put(name, self.keyring.seal(name, value.encode()))

    async def delete(self, name: str) -> bool:
        async with self._writing():
            return await self._sealed.delete(name)

    async def rotate_key(self) -> bool:
        """Encrypts every secret under a new key. Returns whether the master key changed too."""
        async with self._writing() as lock:
            await self._mirror.load(self._sealed)
            has_new_master = await asyncio.to_thread(self.keyring.rotate)
            for name, value in list(self._values.items()):
                await self._sealed.put(name, self.keyring.seal(name, value.encode()))
                await lock.reacquire()
        return has_new_master

    def watch(self, callback: Callable[[str], None]) -> None:
        """Calls back with the name of each secret whose value changes."""
        self._watchers.append(callback)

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

    def _writing(self) -> Lock:
        """Keeps a rotation from writing an old value over a new one."""
        return self._mirror.state.lock(WRITING, timeout=15, sleep=0.02, thread_local=False)

    def _open(self, name: str) -> None:
        before, sealed = self._values.pop(name, None), self._sealed.get(name)
        if sealed and (value := self.keyring.unseal(name, sealed)) is not None:
            self._values[name] = value.decode()
            self._masker.learn(value.decode())
        if self._values.get(name) != before:
            for watcher in self._watchers:
                watcher(name)
