"""Audits failed logins, within a bound, so that a stranger cannot fill the disk and stop every call."""

from collections import Counter
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from gateway.access.caller import Caller
from gateway.errors import Refusal
from gateway.wire.json import Json

if TYPE_CHECKING:
    from gateway.host import Host

STRANGER = Caller(id="anonymous", name="anonymous", kind="token")
PERIOD = 60
ROWS_PER_SOURCE = 60
MAX_SOURCES = 100
"""Addresses told apart in one period. Strangers from any further ones are counted together."""


class FailedLogins:
    """A known caller has a count of its own, so a flood cannot hide the use of a revoked token."""

    def __init__(self, host: "Host") -> None:
        self._host = host
        self._counts: Counter[tuple[Caller, str | None]] = Counter()

    def record(
        self, caller: Caller, action: str, details: Json, refusal: Refusal, source_ip: str | None
    ) -> None:
        source = (caller, source_ip)
        if source not in self._counts and len(self._counts) >= MAX_SOURCES:
            source = (caller, None)
        self._counts[source] += 1
        if self._counts[source] <= ROWS_PER_SOURCE:
            self._host.record(caller, action, details, refusal, source_ip)

    def close_period(self) -> None:
        counts, self._counts = self._counts, Counter()
        for (caller, source_ip), count in counts.items():
            if count > ROWS_PER_SOURCE:
                refusal = Refusal(
                    "More logins failed than are recorded one by one.", rule="more failed logins"
                )
                self._host.record(
                    caller, "authenticate", {"count": count - ROWS_PER_SOURCE}, refusal, source_ip
                )


async def failed_logins(host: "Host") -> AsyncIterator[FailedLogins]:
    service = FailedLogins(host)
    yield service
    service.close_period()


async def close_period(host: "Host") -> None:
    host.use(FailedLogins).close_period()
