"""What it means for a field's text to match each of pySigma's types of value."""

import operator
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from ipaddress import ip_address
from typing import Any

import re2
from sigma import types

type Test = Callable[[str], object]

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "LT": operator.lt,
    "LTE": operator.le,
    "GT": operator.gt,
    "GTE": operator.ge,
    "EQ": operator.eq,
    "NEQ": operator.ne,
}
ANYTHING = types.SpecialChars.WILDCARD_MULTI
_WILDCARDS = {ANYTHING: ".*", types.SpecialChars.WILDCARD_SINGLE: "."}


def predicate(value: Any, *, anywhere: bool) -> Test:
    """`anywhere` is for keywords, which may be a part of the text."""
    if isinstance(value, types.SigmaString):
        parts = [ANYTHING, *value.s, ANYTHING] if anywhere else list(value.s)
        return _pattern(parts, cased=isinstance(value, types.SigmaCasedString))
    if isinstance(value, types.SigmaRegularExpression):
        flags = "".join(sorted(value.sigma_to_re_flag[flag] for flag in value.flags))
        search: Test = re2.compile(f"(?{flags}){value.regexp}" if flags else str(value.regexp)).search
        return search
    if isinstance(value, types.SigmaBool | types.SigmaNumber) and anywhere:
        return _pattern([ANYTHING, str(value), ANYTHING], cased=False)
    if isinstance(value, types.SigmaBool):
        return _pattern([str(value)], cased=False)
    if isinstance(value, types.SigmaNumber):
        return _comparison(value, "EQ")
    if isinstance(value, types.SigmaCompareExpression):
        return _comparison(value.number, value.op.name)
    if isinstance(value, types.SigmaCIDRExpression):
        return lambda text: _in_network(text, value.network)
    raise ValueError(f"A value of the type {type(value).__name__} cannot be matched here.")


def number_in(text: str) -> float | None:
    """Hexadecimal too: YAML reads a rule's 0x10 as 16, and Windows logs hold it as text."""
    with suppress(ValueError):
        return int(text, 16 if text[:2].lower() == "0x" else 10)
    with suppress(ValueError):
        return float(text)
    return None


def _pattern(parts: list[Any], *, cased: bool) -> Test:
    fold: Callable[[str], str] = str if cased else str.lower
    match [fold(part) if isinstance(part, str) else part for part in parts]:
        # Nearly every value has one of these four forms, which need no regular expression.
        case [str(whole)]:
            return lambda text: fold(text) == whole
        case [str(prefix), last] if last is ANYTHING:
            return lambda text: fold(text).startswith(prefix)
        case [first, str(suffix)] if first is ANYTHING:
            return lambda text: fold(text).endswith(suffix)
        case [first, str(inner), last] if first is last is ANYTHING:
            return lambda text: inner in fold(text)
        case folded:
            pieces = (re2.escape(part) if isinstance(part, str) else _WILDCARDS[part] for part in folded)
            expression = re2.compile("(?s)" + "".join(pieces))
            return lambda text: expression.fullmatch(fold(text))


def _comparison(bound: Any, name: str) -> Test:
    is_time = isinstance(bound, types.SigmaTimestampPart)

    def test(text: str) -> bool:
        number = _time_part(text, bound.timestamp_part.name.lower()) if is_time else number_in(text)
        return number is not None and COMPARISONS[name](number, bound.number)

    return test


def _time_part(text: str, part: str) -> int | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time.isocalendar().week if part == "week" else int(getattr(time, part))


def _in_network(text: str, network: Any) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    return address in network or (getattr(address, "ipv4_mapped", None) or address) in network
