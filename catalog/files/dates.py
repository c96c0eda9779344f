"""Reads the dates that spreadsheets and consoles write, and spells them in ISO 8601."""

import re
from datetime import date

from catalog.files.request import DateOrder

ISO = re.compile(r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d(?:\.\d+)?Z?)?", re.ASCII)
"""Already spelled as it would be returned."""

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _YEAR, _NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_TIME = (
    r"(?:(?:T|,? +|:| @ | at )(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d+))?)?\s?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?)?"
)
_SPELLINGS = [
    re.compile(_WEEKDAY + day + _TIME, re.IGNORECASE)
    for day in (
        rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.]{_DAY}",
        rf"(?P<first>\d\d?)/(?P<other>\d\d?)/{_YEAR}",
        r"(?P<first>\d\d?)-(?P<other>\d\d?)-(?P<year>\d{4})",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>(?:19|20)\d\d)",
        rf"{_DAY}\.?[-/ ]{_NAME},?[-/ ]{_YEAR}",
        rf"{_NAME} {_DAY},? (?P<year>\d{{4}})",
    )
]


def iso_date(text: str, order: DateOrder) -> str | None:
    """None if `text` is no date in that order."""
    if ISO.fullmatch(text):
        return text
    for spelling in _SPELLINGS:
        if found := spelling.fullmatch(text):
            try:
                return _day(found.groupdict(), order) + _time(found)
            except (KeyError, ValueError):
                return None
    return None


def _day(parts: dict[str, str], order: DateOrder) -> str:
    if "first" in parts:
        day, month = (parts["first"], parts["other"]) if order == "dmy" else (parts["other"], parts["first"])
    else:
        day, month = parts["day"], parts["month"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900  # As POSIX reads %y.
    return date(year, int(month) if month.isdigit() else _MONTH_NUMBERS[month.lower()], int(day)).isoformat()


def _time(found: re.Match[str]) -> str:
    if not found["hour"]:
        return ""
    hour = int(found["hour"])
    if hour > (12 if found["half"] else 23):
        raise ValueError(hour)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    fraction = f".{found['fraction']}" if found["fraction"] else ""
    return f"T{hour:02}:{found['minute']}:{found['second'] or '00'}{fraction}{_zone(found['zone'])}"


def _zone(written: str | None) -> str:
    if not written:
        return ""
    offset = written.upper().lstrip("ZUTCGM").replace(":", "")
    return f"{offset[:3]}:{offset[3:] or '00'}" if offset.strip("+-0") else "Z"
