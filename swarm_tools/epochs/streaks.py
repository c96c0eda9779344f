"""Tells a loop from ordinary work, for one caller, from values alone."""

REMEMBERED_CALLS = 16
FORGET_AFTER = 300
"""Seconds without a call, after which the next one starts afresh."""


class Streaks:
    """Counts the calls in a row that brought nothing new, and those in a row that failed."""

    __slots__ = ("_latest", "_results", "failing_since", "failures", "repeating_since", "repeats")

    def __init__(self) -> None:
        self._results: dict[int, int] = {}
        self._latest = self.repeating_since = self.failing_since = 0.0
        self.repeats = self.failures = 0

    def failed(self, at: float) -> int:
        self._advance(at)
        if not self.failures:
            self.failing_since = at
        self.failures += 1
        return self.failures

    def succeeded(self, request: int, result: int, at: float) -> int:
        """`request` and `result` are fingerprints. A page has a new request; a poll that moved, a new result."""
        self._advance(at)
        self.failures = 0
        results = self._results
        if results.pop(request, None) == result:
            self.repeats += 1
        else:
            self.repeats, self.repeating_since = 0, at
            if len(results) >= REMEMBERED_CALLS:
                del results[next(iter(results))]
        results[request] = result
        return self.repeats

    def _advance(self, at: float) -> None:
        if at - self._latest > FORGET_AFTER:
            self._results.clear()
            self.failures = 0
        self._latest = at
