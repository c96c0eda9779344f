"""What `fracta serve` does beside serving: greets, and watches the settings."""

import asyncio
import logging
import os
from pathlib import Path

from gateway.access.caller import OPERATOR
from gateway.cli.client import Client
from gateway.instance import Instance
from gateway.operations.welcome import greet
from gateway.toolkit.feature import Host, ToolError

log = logging.getLogger(__name__)


async def attend(host: Host, *, quiet: bool, watch: bool) -> None:
    stamp = _stamp(host.project.config)
    if not quiet and (instance := Instance.find(host.project, os.getpid())):
        token = (host.project.home / "operator-token").read_text()
        await host.backends.starting_up()
        await asyncio.to_thread(greet, Client(host.local_url, token, certificate=instance.certificate))
    while watch:
        await asyncio.sleep(0.3)
        # An editor may replace the file in steps, and its absence must not read as "no settings".
        if (current := _stamp(host.project.config)) in (stamp, None):
            continue
        await asyncio.sleep(0.1)
        if current == _stamp(host.project.config):
            stamp = current
            await _apply(host)


async def _apply(host: Host) -> None:
    try:
        changes = (await host.invoke(OPERATOR, "gateway_apply"))["changes"]
    except ToolError as error:
        log.warning("The last good settings stay in force.\n%s", error)
    else:
        log.warning(
            "Applied the settings: %s", ", ".join(change["setting"] for change in changes) or "no change"
        )


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        details = path.stat()
    except OSError:
        return None
    return details.st_mtime_ns, details.st_size
