"""All the backends: those in the settings and those enrolled at run time."""

import asyncio
import contextlib
import logging
import time
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic import ValidationError

from gateway.backends.backend import Backend
from gateway.calls.call import Tool
from gateway.errors import ToolError
from gateway.settings.documents import Document
from gateway.settings.model import RoleSettings
from gateway.settings.servers import ServerSettings, check_server_name

if TYPE_CHECKING:
    from gateway.host import Host

log = logging.getLogger(__name__)

GRACE_SECONDS = 3


class Enrolment(msgspec.Struct, frozen=True):
    server: dict[str, Any] | None
    """As under `servers`. None holds only grants, for a server that the settings define."""
    grants: dict[str, list[str]]
    """By role: patterns of `<server>.<tool>`."""


class Fleet:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._backends: dict[str, Backend] = {}
        self._retiring: set[Backend] = set()
        self._started = False
        self.enrolments = host.mirror.shared("enrolments", Enrolment)
        self.enrolments.watch(self._enrolment_changed)
        host.secrets.watch(self._secret_changed)

    def get(self, name: str) -> Backend | None:
        return self._backends.get(name)

    def all(self) -> list[Backend]:
        return [self._backends[name] for name in sorted(self._backends)]

    def grants(self) -> dict[str, RoleSettings]:
        allowed: dict[str, list[str]] = {}
        for _, enrolment in sorted(self.enrolments.items()):
            for role, patterns in enrolment.grants.items():
                allowed.setdefault(role, []).extend(patterns)
        return {role: RoleSettings.model_validate({"allow": patterns}) for role, patterns in allowed.items()}

    async def enrol(self, name: str, server: dict[str, Any] | None, grants: dict[str, list[str]]) -> Backend:
        """Stores or replaces an enrolment, and returns once its backend has connected or failed once."""
        try:
            check_server_name(name)
        except ValueError as error:
            raise ToolError(f"{error}.") from None
        if server is not None:
            Document(name, server, {}).validate(ServerSettings)
        elif name not in self._host.settings.servers:
            raise ToolError(f"There is no server {name!r} in the settings. Say how to reach it.", "not_found")
        await self.enrolments.put(name, Enrolment(server, grants))
        while (backend := self._backends.get(name)) and not backend.settled.is_set():
            await backend.settled.wait()
        if backend is None:
            raise ToolError(f"{name} was removed while it was starting.", "conflict")
        return backend

    async def remove(self, name: str) -> bool:
        """Drops an enrolment and its grants. A server in the settings stays."""
        return await self.enrolments.delete(name)

    async def awaited(self, name: str) -> Tool | None:
        """The tool of that name, once the backend that could have it has connected or failed."""
        while starting := [backend for backend in self.all() if _could_bring(backend, name)]:
            await starting[0].settled.wait()
        server, dot, _ = name.partition(".")
        backend = self._backends.get(server) if dot else None
        return self._host.tools.resolve(name) or (backend.absent(name[:256]) if backend else None)

    async def starting_up(self) -> None:
        """Gives backends that have only just been started a moment, since some clients list tools once."""
        for backend in self.all():
            if not backend.settled.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(
                        backend.settled.wait(), backend.created + GRACE_SECONDS - time.monotonic()
                    )

    def reconcile(self, renew: str | None = None) -> None:
        """Brings backends and policy in line with the settings and enrolments. Calls under way finish."""
        self._started = True
        wanted = self._wanted()
        for name, backend in list(self._backends.items()):
            if name == renew or wanted.get(name) != (backend.written, backend.source):
                del self._backends[name]
                backend.retire()
                self._host.tools.replace(name, [])
                self._retiring.add(backend)
                self._host.tasks.start(self._retire(backend))
        for name, (settings, source) in wanted.items():
            if name not in self._backends:
                self._backends[name] = Backend(self._host, name, settings, source)
        self._host.refresh_policy()

    async def stop(self) -> None:
        await asyncio.gather(*(backend.stop() for backend in (*self._backends.values(), *self._retiring)))

    def _wanted(self) -> dict[str, tuple[ServerSettings, str]]:
        wanted = {}
        for name, enrolment in self.enrolments.items():
            if enrolment.server is not None:
                try:
                    wanted[name] = (ServerSettings.model_validate(enrolment.server), "enrolled")
                except ValidationError:
                    log.error("The enrolment of %s cannot be read. Add the server again.", name)
        source = self._host.project.config.name
        return wanted | {name: (settings, source) for name, settings in self._host.settings.servers.items()}

    async def _retire(self, backend: Backend) -> None:
        try:
            if backend.name not in self._backends:
                await self._host.events.publish("tools.changed", {"server": backend.name})
            await backend.drained()
            await backend.stop()
        finally:
            self._retiring.discard(backend)

    def _enrolment_changed(self, _name: str) -> None:
        if self._started:
            self.reconcile()

    def _secret_changed(self, name: str) -> None:
        for backend in self.all():
            if backend.uses_secret(name):
                backend.restart()


def _could_bring(backend: Backend, name: str) -> bool:
    prefixes = (f"{backend.name}.", f"{backend.name}__")
    return not backend.settled.is_set() and (name.startswith(prefixes) or not backend.written.prefix)
