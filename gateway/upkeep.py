"""Runs features' jobs and event handlers, and decides which replica leads."""

import asyncio
import contextlib
import logging
from functools import partial

from redis import RedisError

from gateway.features import Job
from gateway.host import Host
from gateway.relay.endpoint import Relay

log = logging.getLogger(__name__)

LEASE = "fracta:leader"
LEASE_SECONDS = 6

_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""


def start_upkeep(host: Host, relay: Relay) -> None:
    for feature in host.features:
        for job in feature.jobs:
            host.tasks.start(_repeat(host, job))
    host.tasks.start(_repeat(host, Job(1, partial(_tidy, relay), everywhere=True)))
    if not host.leads:
        host.tasks.start(_contend(host))


def subscribe_handlers(host: Host) -> None:
    for feature in host.features:
        for handler in feature.handlers:
            host.events.subscribe(handler.kind, partial(handler.handle, host), everywhere=handler.everywhere)


async def _repeat(host: Host, job: Job) -> None:
    while True:
        if not (job.everywhere or host.leads):
            await asyncio.sleep(min(job.every, 1))
            continue
        try:
            await job.run(host)
        except RedisError as error:
            log.debug("A job met a store that is down: %s", error)
        except Exception:
            log.exception("The job %s failed", getattr(job.run, "__name__", job.run))
        await asyncio.sleep(job.every)


async def _tidy(relay: Relay, host: Host) -> None:
    # Expiry has no event, so it is looked for.
    host.path.interrupt_barred()
    relay.listeners.close_barred()
    relay.sessions.drop_idle()
    await host.callers.save_sightings()


async def _contend(host: Host) -> None:
    hold = host.state.register_script(_HOLD)
    try:
        while True:
            try:
                host.leads = bool(
                    await asyncio.wait_for(hold([LEASE], [host.replica, LEASE_SECONDS * 1000]), 2)
                )
            except (RedisError, TimeoutError):
                host.leads = False
            await asyncio.sleep(1)
    finally:
        host.leads = False
        with contextlib.suppress(RedisError, TimeoutError):
            await asyncio.wait_for(hold([LEASE], [host.replica, 1]), 1)
