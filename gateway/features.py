"""The seam: what a feature may add to the gateway."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

    from gateway.access.caller import Caller
    from gateway.calls.builtin import BuiltinTool
    from gateway.calls.call import Call
    from gateway.calls.reply import Reply
    from gateway.events import Event
    from gateway.host import Host
    from gateway.settings.model import Section
    from gateway.settings.servers import ServerSettings


@dataclass(frozen=True)
class Guard:
    """Runs after policy and before dispatch, lowest `order` first, and stops a call by raising `Refusal`.

    `check` is a plain function, since it runs on every call. Only when it must wait does it return an
    awaitable.
    """

    order: int
    check: "Callable[[Call], Awaitable[None] | None]"


@dataclass(frozen=True)
class Handler:
    """Gets events of one kind, in order: on the replica that published them, or else `everywhere`."""

    kind: str
    handle: "Callable[[Host, Event], Awaitable[None]]"
    everywhere: bool = False


@dataclass(frozen=True)
class Job:
    """Runs again and again with `every` seconds between runs: on the leading replica, or else `everywhere`."""

    every: float
    run: "Callable[[Host], Awaitable[None]]"
    everywhere: bool = False


@dataclass(frozen=True)
class Finding:
    """One line of `fracta doctor`. When it is not `ok`, `detail` gives the remedy."""

    name: str
    ok: bool
    detail: str


class Credential(Protocol):
    """Supplies a backend's changing headers. `caller` is None while the gateway lists its tools."""

    per_caller: bool

    async def headers(self, caller: "Caller | None") -> Mapping[str, str]:
        """Raises `ToolError` with the remedy when nobody has logged in."""

    async def renew(self, caller: "Caller | None", rejected: Mapping[str, str], challenge: str) -> bool:
        """After a 401 to the headers `rejected`: whether the request is worth sending once more."""


@dataclass(frozen=True, kw_only=True)
class Feature:
    """Found through the entry point group `fracta.features`."""

    tools: "Sequence[BuiltinTool]" = ()
    services: "Sequence[Callable[[Host], AsyncIterator[object]]]" = ()
    """Async generators that start, yield one object for `host.use(its type)`, and clean up. They start in
    order, must be quick, and cannot yet call other features' tools: the event `gateway.started` is for that.
    """
    sections: "Sequence[Section[Any]]" = ()
    """Read as `host.settings[SECTION]`, afresh each time, since `fracta apply` changes them."""
    role_options: "Sequence[Section[Any]]" = ()
    """Read as `host.policy.option(caller, OPTION)`."""
    roles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """More built-in roles, as they would be written in the settings."""
    guards: Sequence[Guard] = ()
    filters: "Sequence[Callable[[Call, Reply], Awaitable[Reply] | None]]" = ()
    """Plain functions that see each scrubbed reply, and return None or an awaitable of another."""
    observers: "Sequence[Callable[[Call], None]]" = ()
    """Told of every finished or refused call. Like guards and filters, they have a microsecond or two."""
    handlers: Sequence[Handler] = ()
    jobs: Sequence[Job] = ()
    checks: "Sequence[Callable[[Host], Awaitable[Iterable[Finding]]]]" = ()
    routes: "Sequence[BaseRoute]" = ()
    """Their handlers find the host at `request.app.state.host`, and must authenticate."""
    authenticate: "Callable[[Host, str], Awaitable[Caller | None]] | None" = None
    """Tries a bearer token that is not one of ours. It may raise `Unauthenticated` to say why it is bad."""
    resolve_server: "Callable[[Host, str, ServerSettings], Awaitable[ServerSettings]] | None" = None
    """Completes an entry that names a `catalog`, each time that its backend starts."""
    credential: "Callable[[Host, str, ServerSettings], Credential | None] | None" = None
    """Gives an HTTP backend its `Credential`, if it has one."""


def installed_features() -> list[Feature]:
    return [
        point.load() for point in sorted(entry_points(group="fracta.features"), key=lambda point: point.name)
    ]
