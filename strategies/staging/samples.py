"""A glimpse of a large value, of the same shape."""

from typing import Any

SAMPLE_ROWS = 3
SAMPLE_TEXT = 120
SAMPLE_KEYS = 60


def shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: shortened(inner) for key, inner in list(value.items())[:SAMPLE_KEYS]}
    if isinstance(value, list):
        return [shortened(item) for item in value[:SAMPLE_ROWS]]
    return value[:SAMPLE_TEXT] + "…" if isinstance(value, str) and len(value) > SAMPLE_TEXT else value
