"""Strict typing of single values. A conversion that would lose anything raises `ValueError`."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from strategies.staging.paths import opened

EXACT_IN_FLOAT = 2**53
EPOCH_UNITS = {"epoch_s": 10**9, "epoch_ms": 10**6, "epoch_us": 10**3, "epoch_ns": 1}
"""In nanoseconds."""

NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,60})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_EPOCH = datetime.fromtimestamp(0, UTC)
_BEYOND_MICROSECONDS = re.compile(r"[.,]\d{6}\d*[1-9]")
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Rounded(ValueError):
    """The value fits only as `nearest`."""

    def __init__(self, reason: str, nearest: Any) -> None:
        super().__init__(reason)
        self.nearest = nearest


def to_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        value.encode()
        return value
    return repr(value) if isinstance(value, float) else _encode(value)


def to_json(value: Any) -> str:
    return _encode(opened(value))


def to_integer(value: Any) -> int:
    number = _number(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError("is outside the 64-bit range")
    if isinstance(value, float) and abs(value) > EXACT_IN_FLOAT:
        raise Rounded("is a float too large to be exact", int(number))
    if number != int(number):
        raise Rounded("has a fraction", round(number))
    return int(number)


def to_float(value: Any) -> float:
    if isinstance(value, float) or (
        isinstance(value, str) and value.lower().lstrip("+-") in ("nan", "inf", "infinity")
    ):
        return float(value)
    number = _number(value)
    nearest = float(number)
    if math.isinf(nearest):
        raise ValueError("is too large")
    if abs(number) > EXACT_IN_FLOAT and number != Decimal(nearest) and number != Decimal(repr(nearest)):
        raise Rounded("has more digits than a float holds", nearest)
    return nearest


def to_boolean(value: Any) -> bool:
    truth = _TRUTHS.get(str(value).strip().lower())
    if truth is None:
        raise ValueError("is neither true nor false")
    return truth


def to_timestamp(value: Any, time_format: str | None = None) -> datetime:
    """UTC, without a zone. Text with no zone is taken as UTC."""
    if time_format in EPOCH_UNITS:
        return _since_epoch(_number(value) * EPOCH_UNITS[time_format])
    if time_format:
        return _in_utc(datetime.strptime(str(value), time_format))  # noqa: DTZ007
    if not isinstance(value, str) or NUMBER.fullmatch(value):
        number = _number(value)
        # Between 1973 and 2103 the four units do not overlap, so the number's size tells which it is.
        for unit in EPOCH_UNITS.values():
            if 10**17 <= number * unit < 42 * 10**17:
                return _since_epoch(number * unit)
        raise ValueError("is a number whose unit is unclear (name it under `time_formats`)")
    try:
        moment = _in_utc(datetime.fromisoformat(value.strip().removesuffix(" UTC")))
    except ValueError:
        raise ValueError("is not an ISO 8601 time (give its format under `time_formats`)") from None
    if _BEYOND_MICROSECONDS.search(value):
        raise Rounded("is finer than a microsecond", moment)
    return moment


CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "VARCHAR": to_text,
    "JSON": to_json,
    "INT64": to_integer,
    "FLOAT64": to_float,
    "BOOLEAN": to_boolean,
    "TIMESTAMP": to_timestamp,
}


def _encode(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _number(value: Any) -> Decimal:
    if type(value) is int:
        return Decimal(value)
    text = repr(value) if isinstance(value, float) else value.strip() if isinstance(value, str) else ""
    if not NUMBER.fullmatch(text):
        raise ValueError(
            "has leading zeros, which a number would lose" if text.isdigit() else "is not a number"
        )
    return Decimal(text)


def _since_epoch(nanoseconds: Decimal) -> datetime:
    microseconds, rest = divmod(int(nanoseconds), 1000)
    moment = _in_utc(_EPOCH + timedelta(microseconds=microseconds))
    if rest:
        raise Rounded("is finer than a microsecond", moment)
    return moment


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
