"""Reads a spreadsheet's cell as a property's type. Where it could mean two things, it is refused."""

import json
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime

_TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0"), False
)
_NOTHING = frozenset({"null", "none", "n/a", "na", "nan", "#n/a", "-", "\\n"})
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<group>[., '’])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
)
_DAY_FORMS = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
_CLOCK = re.compile(r",? (?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)(?:\s?(?P<half>[AaPp][Mm]))?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_cell(text: str, kind: str, *, decimal_comma: bool) -> object:
    """`decimal_comma` says that the file comes from where 1,5 is usual. Raises `ValueError`."""
    if kind in ("string", "any"):
        return text
    if text.lower() in _NOTHING:
        return None
    if kind.endswith("[]"):
        items = _items(text)
        return [
            read_cell(item, kind[:-2], decimal_comma=False) if isinstance(item, str) else item
            for item in items
        ]
    if kind in ("int", "float"):
        return _number(text, kind, decimal_comma)
    if kind == "bool":
        if text.lower() not in _TRUTHS:
            raise ValueError("should be true or false")
        return _TRUTHS[text.lower()]
    return _moment(text, _day if kind == "date" else datetime.fromisoformat)


def _items(text: str) -> list[object]:
    if text.startswith("["):
        try:
            return list(json.loads(text))
        except ValueError:
            raise ValueError("should be a JSON list, or items with ; between them") from None
    return [item.strip() for item in re.split(r"[;|]", text) if item.strip()]


def _number(text: str, kind: str, decimal_comma: bool) -> float:
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if _EITHER.fullmatch(text) and (decimal_comma or "," in text) and kind == "float":
        raise ValueError("could be a thousand times more or less. Write it as 1234 or 1.2340")
    if (grouped := _GROUPED.fullmatch(text)) and not (_PLAIN.fullmatch(text) and not decimal_comma):
        text = text.replace(grouped["group"], "")
    if not _PLAIN.fullmatch(text := text.replace(",", ".")):
        raise ValueError("should be a number such as 1234.5")
    if kind == "int" and re.fullmatch(r"[-+]?\d+\.0*", text):
        text = text.partition(".")[0]
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _day(text: str) -> date:
    moment = datetime.fromisoformat(text)
    if moment.time() != datetime.min.time():
        raise ValueError
    return moment.date()


def _year_first(text: str) -> str:
    """A date in another order, if only one reading of it is a date."""
    days = set()
    for form in _DAY_FORMS:
        with suppress(ValueError):
            days.add(datetime.strptime(text, form).date().isoformat())  # noqa: DTZ007
    return days.pop() if len(days) == 1 else re.sub(r"^(\d{4})[/.](\d\d)[/.](\d\d)", r"\1-\2-\3", text)


def _with_clock(text: str) -> str:
    """Spreadsheets write times such as `12/31/2024 1:05 PM`."""
    if not (clock := _CLOCK.search(text)):
        return _year_first(text)
    hour, half = int(clock["hour"]), (clock["half"] or "").upper()
    if half and hour <= 12:
        hour = hour % 12 + (12 if half == "PM" else 0)
    return f"{_year_first(text[: clock.start()])}T{hour:02}{clock['rest']}{text[clock.end() :]}"


def _moment(text: str, read: Callable[[str], date]) -> str:
    year_first = _with_clock(text)
    try:
        return read(re.sub(r" ?(?:UTC|GMT)$", "Z", year_first)).isoformat().replace("+00:00", "Z")
    except ValueError:
        raise ValueError("should be written year first, as 2024-05-01 or 2024-05-01T12:00:00Z") from None
