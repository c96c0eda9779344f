"""What a feature needs inside the gateway. Start with `Feature`, `tool`, `Call` and `Host`."""

from gateway.access.caller import Caller
from gateway.access.policy import matches_any
from gateway.calls.builtin import tool
from gateway.calls.call import Call, Tool
from gateway.calls.reply import Reply
from gateway.errors import FileProblems, Refusal, ToolError
from gateway.events import Event
from gateway.features import Feature, Finding, Guard, Handler, Job
from gateway.host import Host
from gateway.http.identity import authenticate
from gateway.ids import iso_time, new_id
from gateway.processes import built_environment
from gateway.settings.model import Section
from gateway.settings.servers import ServerSettings, check_server_name
from gateway.settings.units import Duration, Size
from gateway.settings.validation import Model, Tidy
from gateway.stores.connections import connect as connect_store
from gateway.stores.mirror import Shared
from gateway.wire.json import Json

__all__ = [
    "Call",
    "Caller",
    "Duration",
    "Event",
    "Feature",
    "FileProblems",
    "Finding",
    "Guard",
    "Handler",
    "Host",
    "Job",
    "Json",
    "Model",
    "Refusal",
    "Reply",
    "Section",
    "ServerSettings",
    "Shared",
    "Size",
    "Tidy",
    "Tool",
    "ToolError",
    "authenticate",
    "built_environment",
    "check_server_name",
    "connect_store",
    "iso_time",
    "matches_any",
    "new_id",
    "tool",
]
