"""Each version's record of runs, and the circuit breaker that reads it. All replicas share both."""

import time
from collections.abc import Sequence
from typing import Any

from gateway.toolkit.feature import Host, Json, ToolError, iso_time
from strategies.section import SETTINGS


class Health:
    """The breaker is open while a version's `pause` key lives, and half-open from then until a run succeeds."""

    def __init__(self, host: Host) -> None:
        self._host = host

    async def admit(self, reference: str) -> None:
        state, settings = self._host.state, self._host.settings[SETTINGS]
        streak = int(await state.hget(_key(reference), "streak") or 0)
        if streak >= settings.breaker_failures and not await self._pause(reference, only_if_over=True):
            seconds = max(await state.pttl(_pause_key(reference)), 0) / 1000
            raise ToolError(
                f"The circuit breaker of {reference} is open after {streak} failures in a row. "
                f"Try again in {seconds:.0f} s, or register a mended version.",
                "unavailable",
                retry_after=seconds,
            )

    async def succeeded(self, reference: str, duration_ms: float) -> None:
        key = _key(reference)
        async with self._host.state.pipeline(transaction=True) as writes:
            writes.hincrby(key, "successes")
            writes.hincrbyfloat(key, "total_ms", duration_ms)
            writes.hset(key, mapping={"streak": 0, "last_run": time.time()})
            writes.delete(_pause_key(reference))
            await writes.execute()

    async def failed(self, reference: str) -> int:
        """Returns how many failures in a row that makes."""
        key, threshold = _key(reference), self._host.settings[SETTINGS].breaker_failures
        async with self._host.state.pipeline(transaction=True) as writes:
            writes.hincrby(key, "streak")
            writes.hincrby(key, "failures")
            writes.hset(key, "last_run", str(time.time()))
            streak: int = (await writes.execute())[0]
        if streak >= threshold:
            await self._pause(reference)
        if streak == threshold:
            detail = f"{streak} runs in a row failed. strategy_runs lists them."
            await self._host.alert("warning", f"The circuit breaker of strategy {reference} is open", detail)
        return streak

    async def forgive(self, reference: str) -> None:
        await self._host.state.hdel(_key(reference), "streak")

    async def reliability(self, references: Sequence[str]) -> list[Json]:
        async with self._host.state.pipeline(transaction=False) as reads:
            for reference in references:
                reads.hgetall(_key(reference))
                reads.exists(_pause_key(reference))
            found = await reads.execute()
        return [self._summary(counts, paused) for counts, paused in zip(found[::2], found[1::2], strict=True)]

    def _summary(self, counts: dict[str, Any], paused: int) -> Json:
        successes, failures, streak = (
            int(counts.get(name, 0)) for name in ("successes", "failures", "streak")
        )
        summary: Json = {"runs": successes + failures}
        if summary["runs"]:
            rate = round(successes / summary["runs"], 3)
            summary |= {
                "failures": failures,
                "success_rate": rate,
                "last_run": iso_time(float(counts["last_run"])),
            }
        if successes:
            summary["mean_ms"] = round(float(counts["total_ms"]) / successes)
        if streak >= self._host.settings[SETTINGS].breaker_failures:
            summary["breaker"] = "open" if paused else "half-open"
        return summary

    async def _pause(self, reference: str, *, only_if_over: bool = False) -> bool:
        cooldown = max(int(self._host.settings[SETTINGS].breaker_cooldown * 1000), 1)
        return bool(await self._host.state.set(_pause_key(reference), 1, px=cooldown, nx=only_if_over))


def _key(reference: str) -> str:
    return f"fracta:strategy:{reference}:health"


def _pause_key(reference: str) -> str:
    return f"fracta:strategy:{reference}:pause"
