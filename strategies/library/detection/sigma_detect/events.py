"""Finds a rule's fields in JSON events. A set of a batch's events is an int with one bit for each."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any


def values_at(value: Any, path: str) -> Iterator[Any]:
    """A path passes through arrays, keys that hold dots and strings that hold JSON. An array gives its items."""
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if index.isdecimal():
            value, path = value[int(index) : int(index) + 1], rest
        elif not value and not path:
            yield None
        for item in value:
            yield from values_at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict):
        cut = len(path)
        while cut > 0:
            if path[:cut] in value:
                yield from values_at(value[path[:cut]], path[cut + 1 :])
            cut = path.rfind(".", 0, cut)
    elif isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            yield from values_at(json.loads(value), path)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def members(events: int) -> Iterator[int]:
    while events:
        lowest = events & -events
        yield lowest.bit_length() - 1
        events ^= lowest


class Batch:
    """Indexes a field when it is first asked for, so that a test runs once for each distinct value."""

    def __init__(self, events: list[Any], paths: Mapping[str, str]) -> None:
        self.events = events
        self.everything = (1 << len(events)) - 1
        self._paths = paths
        self._indexes: dict[str | None, dict[str | None, int]] = {}

    def having(self, field: str | None, test: Callable[[str], object]) -> int:
        """The events with a value that passes, nulls aside. With no field, any value counts."""
        found = 0
        for text, events in self._index(field).items():
            if text is not None and test(text):
                found |= events
        return found

    def holding(self, field: str) -> int:
        """The events that have the field, even as null."""
        return self.having(field, lambda _: True) | self._index(field).get(None, 0)

    def texts(self, event: Any, field: str | None) -> list[str | None]:
        values = leaves(event) if field is None else values_at(event, self._paths.get(field, field))
        return [None if value is None else text_of(value) for value in values]

    def _index(self, field: str | None) -> dict[str | None, int]:
        if field not in self._indexes:
            index = self._indexes[field] = defaultdict(int)
            for position, event in enumerate(self.events):
                for text in self.texts(event, field):
                    index[text] |= 1 << position
        return self._indexes[field]
