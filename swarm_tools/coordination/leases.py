"""Leases on named resources. The store's own expiry frees the lease of a holder that has died."""

import hashlib
import time
from typing import Annotated

from pydantic import Field

from gateway.toolkit.feature import Call, Duration, Json, ToolError, iso_time, tool
from swarm_tools.coordination.names import name_of

MAX_TTL = 24 * 3600
_FENCE = "fracta:lease-fence"

_CLAIM = """
local holder = redis.call('HGET', KEYS[1], 'holder')
if holder ~= ARGV[1] and (not holder or holder == ARGV[3]) then
  holder = ARGV[1]
  redis.call('HSET', KEYS[1], 'holder', holder, 'fence', redis.call('INCR', KEYS[2]))
end
if holder == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return {holder, redis.call('PTTL', KEYS[1]), tonumber(redis.call('HGET', KEYS[1], 'fence'))}
"""
_RELEASE = """
if redis.call('HGET', KEYS[1], 'holder') == ARGV[1] then return redis.call('DEL', KEYS[1]) end
return 0
"""


@tool(roles=["agent"])
async def fracta_claim(
    call: Call,
    resource: Annotated[
        str, Field(min_length=1, max_length=1_000), "Any agreed name: a file, a host, a task."
    ],
    ttl: Annotated[Duration, "Seconds until it expires. Claim again to renew."] = 300,
    release: bool = False,
) -> Json:
    """Takes, renews or releases a lease, so that two agents do not do the same work. If `granted` is false,
    `holder` has it. Leases are advisory.
    """
    key = f"fracta:lease:{hashlib.sha256(resource.encode()).hexdigest()}"
    if release:
        return {"resource": resource, "released": await _release(call, key)}
    if not 0.001 <= ttl <= MAX_TTL:
        raise ToolError(f"`ttl` should be above 0 and at most {MAX_TTL:,} seconds. Renew to hold it longer.")
    host, claimant, milliseconds = call.host, call.caller.owner.id, round(ttl * 1000)
    claim = host.state.register_script(_CLAIM)
    holder_id, left, fence = await claim([key, _FENCE], [claimant, milliseconds, ""])
    if (holder := host.callers.get(holder_id)) and host.callers.bar(holder) in ("revoked", "expired"):
        holder_id, left, fence = await claim([key, _FENCE], [claimant, milliseconds, holder_id])
    return {
        "resource": resource,
        "granted": holder_id == claimant,
        "holder": name_of(host, holder_id),
        "expires": iso_time(time.time() + left / 1000),
        "fence": fence,
    }


async def _release(call: Call, key: str) -> bool:
    host = call.host
    holder = host.callers.get(str(await host.state.hget(key, "holder")))
    if holder is None:
        return False
    if not call.caller.may_manage(holder):
        raise ToolError(
            f"{holder.name} holds this lease. Ask it by mail, or wait for the expiry.", "conflict"
        )
    return bool(await host.state.register_script(_RELEASE)([key], [holder.id]))
