"""The values that become parameters, and the places where each is found."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.toolkit.files import ToolError
from strategies.definition.values import iso, moment

MAX_PARAMS = 50
SMALL_NUMBER = 1_000
SHORT_TEXT = 2
LIMIT = "LIMIT"

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
_CONTINUES = re.compile(r"\d\.?\d|[^\W\d_]{2}")
_JOINED_LEFT = re.compile(r"[^\W_][.-]?[^\W_]")
# A dot after a value may only start a file's extension.
_JOINED_RIGHT = re.compile(r"[^\W_]-?[^\W_]")


@dataclass(eq=False)
class Parameter:
    name: str
    value: Any
    places: list[str] = field(default_factory=list)
    subject: str = ""
    """The column or argument that it is first compared with or given as."""
    left_alone: list[str] = field(default_factory=list)
    """Where its value also occurs, seemingly by chance."""

    @property
    def type(self) -> str:
        if isinstance(self.value, str) and _is_utc_time(self.value):
            return "timestamp"
        return next(
            kind.__name__ for kind in (bool, int, float, str, list, dict) if isinstance(self.value, kind)
        )

    def contract_entry(self) -> dict[str, Any]:
        about = {"description": f"The {self.subject}."} if self.subject else {}
        return {"type": self.type, "default": self.value, **about}


@dataclass(frozen=True)
class Site:
    """One place where a value is written."""

    name: str
    start: int
    end: int
    sure: bool
    """False where the match may be chance, as with the 2 in `round(x, 2)`."""
    subject: str = ""
    column: str = field(default="", kw_only=True)
    """What a query compares it with, or `LIMIT`."""
    fractional: bool = field(default=False, kw_only=True)
    """It is written like 100.0."""


def read_parameters(given: Mapping[str, Any]) -> list[Parameter]:
    if len(given) > MAX_PARAMS:
        raise ToolError(f"There are more than {MAX_PARAMS} parameters. Name fewer.", "limit")
    seen: dict[str, str] = {}
    for name, value in given.items():
        if (
            not _NAME.fullmatch(name)
            or name.lower() == "now"
            or name.lower() in map(str.lower, seen.values())
        ):
            raise ToolError(
                f"{name[:80]!r} cannot name a parameter. Use letters, digits and _, once, and not `now`."
            )
        if value in (None, "", [], {}):
            raise ToolError(f"The parameter {name!r} is empty. Give the value that you used while exploring.")
        if (twin := seen.setdefault(json.dumps(value, sort_keys=True), name)) != name:
            raise ToolError(
                f"The parameters {twin!r} and {name!r} are both {value!r}, so their uses cannot be "
                f"told apart. "
                "Explore with two different values."
            )
    return [Parameter(name, value) for name, value in given.items()]


def readings(value: Any) -> Iterator[Any]:
    """The value, and then what it would be had it not come as text, as from a command line."""
    yield value
    if isinstance(value, str):
        try:
            decoded = json.loads(value)
        except (ValueError, RecursionError):
            decoded = value.split(",") if "," in value else None
        if decoded is not None and decoded != value:
            yield decoded


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def is_commonplace(value: Any) -> bool:
    """Whether the value could well turn up twice by chance."""
    if isinstance(value, str):
        return len(value) <= SHORT_TEXT
    return isinstance(value, int | float) and abs(value) <= SMALL_NUMBER


def same(one: Any, other: Any) -> bool:
    """Equality in which true is not 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def spans(text: str, value: str) -> Iterator[tuple[int, int, bool]]:
    """Where `value` is in `text`, and whether it stands alone there, as `prod` does not in `logs-prod`.

    It is never part of a longer word or number: 10.0.0.1 is not in 10.0.0.12.
    """
    for found in re.finditer(re.escape(value), text):
        start, end = found.span()
        # Each edge is read outwards, from the value's own character.
        left, right = text[max(start - 2, 0) : start + 1][::-1], text[end - 1 : end + 2]
        if not (_CONTINUES.match(left) or _CONTINUES.match(right)):
            yield start, end, not (_JOINED_LEFT.match(left) or _JOINED_RIGHT.match(right))


def _is_utc_time(text: str) -> bool:
    """Only text that the type would leave as it is: a tool may insist on its own notation."""
    try:
        return iso(moment(text)) == text
    except (ValueError, OverflowError):
        return False
