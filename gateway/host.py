"""The running gateway, as features see it."""

import logging
import time
from collections.abc import Sequence
from typing import Any, Literal

from gateway.access.caller import SYSTEM, Caller
from gateway.access.directory import Directory
from gateway.access.masking import Masker
from gateway.access.policy import Policy
from gateway.access.secrets import Secrets
from gateway.access.seen import Seen
from gateway.audit.log import AuditLog
from gateway.backends.fleet import Fleet
from gateway.calls.call import Call, Missing, Tool
from gateway.calls.path import CallPath
from gateway.calls.registry import Registry
from gateway.calls.reply import Reply
from gateway.errors import Refusal, ToolError
from gateway.events import Events
from gateway.features import Feature
from gateway.ids import new_id
from gateway.processes import Processes
from gateway.project import Project
from gateway.settings.loading import SettingsReader
from gateway.settings.model import Settings
from gateway.stores.connections import Stores
from gateway.stores.mirror import Mirror, Shared
from gateway.tasks import Tasks
from gateway.wire.json import Json

log = logging.getLogger(__name__)

type AlertLevel = Literal["info", "warning", "critical", "emergency"]


class Host:
    system = SYSTEM
    """The audited caller as which upkeep runs."""

    def __init__(
        self,
        project: Project,
        features: Sequence[Feature],
        reader: SettingsReader,
        settings: Settings,
        stores: Stores,
        processes: Processes,
        local_url: str,
        operator_token: str,
    ) -> None:
        self.project = project
        self.features = features
        self.reader = reader
        self.settings = settings
        self.settings_as_written = settings
        """Without what the command line overrides, or what waits for a restart."""
        self.started = time.time()
        self.stores = stores
        self.state = stores.state
        """The state store. It answers in text. Keys start with `fracta:`, and blocking reads stay few."""
        self.processes = processes
        self.local_url = local_url
        """The base URL for processes on this machine."""
        self.replica = new_id("gateway")
        self.leads = False
        """Whether this is the replica that runs the jobs."""
        self.tasks = Tasks()
        self.masker = Masker()
        self.mirror = Mirror(stores.state, lambda: self.settings.stores.grace)
        self.events = Events(stores.state, self.replica, self.masker, self.tasks)
        self.callers = Directory(self.mirror, operator_token)
        self.secrets = Secrets(self.mirror, project, self.masker)
        self.seen = Seen(self.mirror, lambda: self.settings.seen_for)
        self.audit = AuditLog(
            project.home / "audit", self.replica, self.secrets.key_for("audit"), self.masker
        )
        self.tools = Registry((tool for feature in features for tool in feature.tools), lambda: self.policy)
        self.backends = Fleet(self)
        self.policy = self.policy_of(settings)
        self.path = CallPath(self, features)
        self.services: dict[type, object] = {}

    @property
    def url(self) -> str:
        """The base URL for everyone else."""
        return self.settings.public_url or self.local_url

    def use[T](self, service: type[T]) -> T:
        return self.services[service]  # type: ignore[return-value]

    async def shared[T](self, name: str, shape: type[T]) -> Shared[T]:
        """A small table that every replica reads from memory. Open it once, in a service."""
        table = self.mirror.shared(name, shape)
        await self.mirror.load(table)
        return table

    async def call(
        self, caller: Caller, name: str, arguments: Json, *, source_ip: str | None = None
    ) -> Reply:
        """Takes the whole call path. Raises `Refusal` if the call is not dispatched."""
        call = Call(self, caller, await self.find(name), arguments, source_ip)
        call.nested = True
        return await self.path.run(call)

    async def invoke(self, caller: Caller, name: str, /, **arguments: Any) -> Json:
        """Like `call`, but returns the result's object and raises `ToolError` on any failure."""
        return (await self.call(caller, name, arguments)).value()

    async def find(self, name: str) -> Tool:
        """The tool of that name, waiting for its backend if that is still starting."""
        return self.tools.resolve(name) or await self.backends.awaited(name) or Missing(name[:256], "")

    async def alert(self, level: AlertLevel, title: str, detail: str = "", *, key: str | None = None) -> None:
        """Raises an alert, and never fails. Open alerts with one `key` (by default the title) are one."""
        try:
            await self.invoke(
                SYSTEM, "alert_raise", level=level, title=title, detail=detail, key=key or title
            )
        except ToolError as error:
            log.warning("%s: %s %s (not raised as an alert: %s)", level, title, detail, error)

    def record(
        self,
        caller: Caller,
        action: str,
        details: Json,
        refusal: Refusal | None = None,
        source_ip: str | None = None,
    ) -> None:
        """Audits something that is no tool call, such as a failed login."""
        call = Call(self, caller, Tool(action), details, source_ip)
        call.policy_version = self.policy.version
        if refusal:
            self.path.refuse(call, refusal)
        else:
            call.decision, call.outcome = "allow", "ok"
            self.audit.start(call)
            self.audit.end(call)

    def adopt(self, written: Settings) -> None:
        """Puts new settings in force: routes and rights change together."""
        self.settings_as_written = written
        self.settings = written.model_copy(update={"listen": self.settings.listen, "tls": self.settings.tls})
        self.backends.reconcile()

    def policy_of(self, settings: Settings) -> Policy:
        return Policy(self.reader.builtin_roles, self.backends.grants(), settings.roles)

    def refresh_policy(self) -> None:
        self.policy = self.policy_of(self.settings)
        self.tools.refresh()
