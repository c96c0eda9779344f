"""Alerts: one for each key while it is open, however often it is raised and on whichever replica."""

import hashlib
import time
from typing import Annotated, Any

from pydantic import Field

from gateway.calls.builtin import tool
from gateway.calls.call import Call
from gateway.errors import ToolError
from gateway.host import AlertLevel, Host
from gateway.ids import iso_time, new_id
from gateway.safeguards.settings import LEVELS
from gateway.wire.json import Json

ALERT = "fracta:alert:"
OPEN = "fracta:alerts:open"
ACKNOWLEDGED = "fracta:alerts:acknowledged"
OPEN_KEYS = "fracta:alerts:keys"
MAX_OPEN = 10_000
MAX_ACKNOWLEDGED = 1_000
MAX_TITLE = 300
MAX_DETAIL = 8_000

# An open alert's score is its level and then its time, so the least pressing is the first to be dropped.
_RAISE = f"""
local key, rank, now = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local id = redis.call('HGET', '{OPEN_KEYS}', key) or ARGV[1]
local alert = '{ALERT}' .. id
local before = tonumber(redis.call('HGET', alert, 'rank') or -1)
rank = math.max(rank, before)
redis.call('HSET', '{OPEN_KEYS}', key, id)
redis.call('HSETNX', alert, 'first', ARGV[4])
redis.call('HINCRBY', alert, 'count', 1)
redis.call('HSET', alert, 'id', id, 'key', key, 'rank', rank, 'last', ARGV[4], 'title', ARGV[5], 'detail', ARGV[6])
redis.call('ZADD', '{OPEN}', rank * 1e10 + now, id)
local stored = redis.call('HGETALL', alert)
if redis.call('ZCARD', '{OPEN}') > {MAX_OPEN} then
  local least = '{ALERT}' .. redis.call('ZPOPMIN', '{OPEN}')[1]
  redis.call('HDEL', '{OPEN_KEYS}', redis.call('HGET', least, 'key'))
  redis.call('DEL', least)
end
return {{rank > before and 1 or 0, stored}}
"""

_ACKNOWLEDGE = f"""
local alert = '{ALERT}' .. ARGV[1]
if redis.call('ZREM', '{OPEN}', ARGV[1]) == 0 then return 0 end
redis.call('HDEL', '{OPEN_KEYS}', redis.call('HGET', alert, 'key'))
redis.call('HSET', alert, 'acknowledged_by', ARGV[2])
redis.call('ZADD', '{ACKNOWLEDGED}', ARGV[3], ARGV[1])
if redis.call('ZCARD', '{ACKNOWLEDGED}') > {MAX_ACKNOWLEDGED} then
  redis.call('DEL', '{ALERT}' .. redis.call('ZPOPMIN', '{ACKNOWLEDGED}')[1])
end
return 1
"""


@tool(open_world=True)
async def alert_raise(
    call: Call,
    level: AlertLevel,
    title: Annotated[str, Field(min_length=1), "One line."],
    detail: Annotated[str, "What happened, and what to do."] = "",
    key: Annotated[str | None, "Open alerts with one key are one alert. By default the title."] = None,
) -> Json:
    """Raises an alert for operators. It goes to the event stream and webhooks when new or more severe."""
    host = call.host
    digest = hashlib.sha256((key or title).encode()).hexdigest()
    texts = (_shortened(host.masker.text(title), MAX_TITLE), _shortened(host.masker.text(detail), MAX_DETAIL))
    is_news, fields = await host.state.register_script(_RAISE)(
        args=[new_id("alert"), digest, LEVELS.index(level), time.time(), *texts]
    )
    alert = _shown(dict(zip(fields[::2], fields[1::2], strict=True)))
    if is_news:
        await host.events.publish("alert.raised", alert)
    return alert


@tool(roles=["auditor"], read_only=True)
async def alert_list(
    call: Call,
    level: Annotated[AlertLevel, "The least level to show."] = "info",
    acknowledged: Annotated[bool, "Include acknowledged alerts."] = False,
    limit: Annotated[int, Field(ge=1, le=MAX_OPEN)] = 100,
) -> Json:
    """Lists the open alerts, the most severe and recent first."""
    state = call.host.state
    ids: list[Any] = list(await state.zrevrange(OPEN, 0, limit))
    if acknowledged:
        ids += await state.zrevrange(ACKNOWLEDGED, 0, -1)
    async with state.pipeline(transaction=False) as reads:
        for alert_id in ids:
            reads.hgetall(ALERT + alert_id)
        found = [
            fields
            for fields in await reads.execute()
            if fields and int(fields["rank"]) >= LEVELS.index(level)
        ]
    return {"alerts": [_shown(fields) for fields in found[:limit]], "truncated": len(found) > limit}


@tool()
async def alert_ack(call: Call, id: Annotated[str, "An alert's id, or `all`."]) -> Json:
    """Acknowledges an alert, which closes it. If its cause comes back, a new one is raised."""
    host = call.host
    ids: list[Any] = list(await host.state.zrange(OPEN, 0, -1)) if id == "all" else [id]
    if id != "all" and not await host.state.exists(ALERT + id):
        raise ToolError(f"There is no alert {id[:80]!r}. List them: fracta alert list", "not_found")
    return {"acknowledged": [each for each in ids if await _acknowledge(host, each, call.caller.name)]}


async def _acknowledge(host: Host, alert_id: str, by: str) -> bool:
    was_open = await host.state.register_script(_ACKNOWLEDGE)(args=[alert_id, by, time.time()])
    if was_open:
        await host.events.publish("alert.acknowledged", {"id": alert_id, "by": by})
    return bool(was_open)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _shown(fields: dict[str, str]) -> Json:
    return {
        "id": fields["id"],
        "level": LEVELS[int(fields["rank"])],
        "title": fields["title"],
        "detail": fields["detail"],
        "count": int(fields["count"]),
        "first": iso_time(float(fields["first"])),
        "last": iso_time(float(fields["last"])),
        "acknowledged_by": fields.get("acknowledged_by"),
    }
