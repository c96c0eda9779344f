"""The tools that show who is here and what each is doing."""

import time
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from pydantic import Field

from gateway.toolkit.feature import Call, Caller, Json, iso_time, tool
from swarm_tools.agents.roster import Roster
from swarm_tools.coordination.activity import Activity
from swarm_tools.coordination.arguments import Limit, MessageId, Wait
from swarm_tools.coordination.breakers import Breakers
from swarm_tools.coordination.logbus import ALL, MAX_TEXT, LogBus
from swarm_tools.coordination.mailboxes import Mailboxes
from swarm_tools.coordination.names import caller_named, everyone
from swarm_tools.coordination.teams import Teams
from swarm_tools.coordination.visibility import shown_lines

INTENTS = "fracta:intents"
CONNECTED_FOR = 300
"""HTTP has no lasting connection, so a caller counts as connected for this long after a request."""


class Intent(msgspec.Struct, frozen=True):
    text: str = ""
    labels: tuple[str, ...] = ()


@tool(roles=["agent", "auditor"], read_only=True)
async def fracta_list(
    call: Call,
    limit: Annotated[int, Field(ge=1, le=10_000)] = 200,
    offset: Annotated[int, Field(ge=0), "The `next` of the page before."] = 0,
) -> Json:
    """Lists the agents on this gateway, with each one's status, role, intent and count of unread mail."""
    callers, end = everyone(call.host), offset + limit
    more = {"truncated": True, "next": end} if len(callers) > end else {}
    return {"you": call.caller.owner.name, "agents": await describe(call, callers[offset:end]), **more}


@tool(roles=["agent"], read_only=True)
async def fracta_peek(call: Call, name: str, limit: Limit = 20) -> Json:
    """Shows another agent's recent output and reports, and the names and outcomes of its recent calls."""
    target = caller_named(call.host, name)
    (row,) = await describe(call, [target])
    lines = await call.use(LogBus).read(target.id, None, limit + 1)
    output, notice = await shown_lines(call, lines[-limit:])
    more = {"truncated": True} if len(lines) > limit else {}
    return row | {"output": output, "calls": await call.use(Activity).recent_calls(target)} | notice | more


@tool(roles=["agent"])
async def fracta_set_intent(call: Call, intent: Annotated[str, Field(max_length=500)]) -> Json:
    """Tells every agent, in a line, what you are working on, so that nobody repeats it. Empty clears it."""
    host, owner = call.host, call.caller.owner
    stated = Intent(host.masker.text(intent), tuple(host.seen.of(call.caller)) if intent else ())
    await host.state.hset(INTENTS, owner.id, msgspec.json.encode(stated))
    return {"name": owner.name, "intent": intent}


@tool(roles=["agent"])
async def fracta_report(call: Call, text: Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]) -> Json:
    """Logs your progress or a finding, for those who peek at you or watch the swarm."""
    return {"id": await log_report(call, text)}


async def log_report(call: Call, text: str) -> int:
    host, owner = call.host, call.caller.owner
    line = {"name": owner.name, "type": "report", "text": text, "labels": sorted(host.seen.of(call.caller))}
    number = await call.use(LogBus).append(owner.id, time.time(), line)
    await host.events.publish("agent.output", line, about=owner)
    return number


@tool(read_only=True)
async def fracta_logs(
    call: Call,
    name: Annotated[str | None, "One agent. By default, all."] = None,
    after: Annotated[MessageId | None, "The `next` of the call before. By default, the latest lines."] = None,
    wait: Annotated[Wait, "Seconds to wait if there is nothing new."] = 0,
    limit: Limit = 100,
) -> Json:
    """Reads the log bus, oldest first: agents' output, tool calls, usage, reports and changes of status."""
    bus, caller_id = call.use(LogBus), caller_named(call.host, name).id if name else None
    lines = await bus.bells.wait(ALL, wait, lambda: bus.read(caller_id, after, limit), bool)
    events, notice = await shown_lines(call, lines)
    return {"events": events, "next": lines[-1].id if lines else after or 0} | notice


async def describe(call: Call, callers: Sequence[Caller]) -> list[Json]:
    """A row for each. The viewer takes on the labels of the intents that it is shown."""
    if not callers:
        return []
    host, ids = call.host, [caller.id for caller in callers]
    stored: Any = await host.state.hmget(INTENTS, ids)
    intents = [msgspec.json.decode(text, type=Intent) if text else Intent() for text in stored]
    await host.seen.add(call.caller, {label for intent in intents for label in intent.labels})
    unread, seen = await call.use(Mailboxes).unread_counts(ids), await host.callers.last_seen()
    seen |= {running.caller.owner.id: time.time() for running in host.path.running}
    return [
        _row(call, caller, seen.get(caller.id)) | {"intent": intent.text, "unread": count}
        for caller, intent, count in zip(callers, intents, unread, strict=True)
    ]


def _row(call: Call, caller: Caller, last_seen: float | None) -> Json:
    host = call.host
    is_connected = last_seen is not None and time.time() - last_seen < CONNECTED_FOR
    membership = host.use(Teams).membership(caller)
    row: Json = {
        "name": caller.name,
        "status": "connected" if is_connected else "offline",
        "role": ", ".join(caller.effective_roles),
        "kind": caller.kind,
        "parent": caller.parent and caller.parent.name,
        "epoch": membership and membership[0].name,
        "last_seen": last_seen and iso_time(last_seen),
    }
    if agent := host.use(Roster).by_caller(caller.id):
        row |= {"status": agent.status, "runtime": agent.runtime, "branch": agent.workspace.branch}
        row |= {"tokens": agent.tokens, "cost": round(agent.cost, 6)}
        # It can quote the agent's output, which not everyone may read.
        row["detail"] = agent.detail if agent.detail and call.caller.may_manage(caller) else None
    if breaker := host.use(Breakers).holding(caller):
        row |= {"status": "paused", "detail": breaker.reason}
    if barred := host.callers.bar(caller):
        row["status"] = barred
    return {key: value for key, value in row.items() if value is not None}
