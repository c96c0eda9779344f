import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from fracta_strategies import Strategy, StrategyContext, step

type Record = dict[str, Any]
type Key = tuple[Any, ...]

# 007 is a code, and not the number 7.
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,3})?")
DATE = re.compile(r"\d{4}-\d\d-\d\d")
KINDS = ("no_key", "repeated_key", "only_left", "only_right", "different")


class Side:
    def __init__(self, ctx: StrategyContext, name: str, renames: dict[str, str]) -> None:
        self.by_key: dict[Key, list[Record]] = defaultdict(list)
        self.fields: set[str] = set()
        texts = ctx.duckdb.sql(f"SELECT record::VARCHAR FROM {name}_rows ORDER BY ALL").fetchall()
        self.count = len(texts)
        for (text,) in texts:
            record = {renames.get(field, field): value for field, value in json.loads(text).items()}
            self.fields.update(record)
            self.by_key[tuple(comparable(record.get(field)) for field in ctx.params["key"])].append(record)
        if texts and (absent := [field for field in ctx.params["key"] if field not in self.fields]):
            raise ValueError(
                f"The {name} rows have no {absent[0]!r}, only {', '.join(sorted(self.fields))}. "
                "Change `key` or `rename`."
            )


class Reconcile(Strategy):
    @step("Index both sides by key")
    def sides(self, ctx: StrategyContext) -> tuple[Side, Side]:
        if not ctx.params["key"]:
            raise ValueError("`key` is empty. Name the fields that identify a row.")
        return Side(ctx, "left", {}), Side(ctx, "right", ctx.params["rename"])

    @step("Compare them")
    def differences(self, ctx: StrategyContext, sides: tuple[Side, Side]) -> dict[str, Any]:
        left, right = sides
        ignored, tolerance = set(ctx.params["ignore"]), Decimal(str(ctx.params["tolerance"]))
        shared = sorted((left.fields & right.fields) - ignored)
        rows: list[Record] = []
        keys = Counter(dict.fromkeys(("equal", *KINDS), 0))
        for key in sorted(left.by_key.keys() | right.by_key.keys(), key=_key_order):
            lefts, rights = left.by_key.get(key, []), right.by_key.get(key, [])
            shown = {field: (lefts or rights)[0].get(field) for field in ctx.params["key"]}
            found = list(_compare(key, lefts, rights, shared, tolerance))
            keys[found[0][0] if found else "equal"] += 1
            rows += [
                dict(zip(("key", "kind", "field", "left", "right"), (shown, *each), strict=True))
                for each in found
            ]
        return {
            "rows": rows,
            "keys": keys,
            "left_rows": left.count,
            "right_rows": right.count,
            "fields_only_left": left.fields - right.fields - ignored,
            "fields_only_right": right.fields - left.fields - ignored,
        }


def comparable(value: Any) -> Decimal | datetime | str | None:
    """Exports and databases write one value in different ways, and CSV has only the empty cell for null."""
    if value is None or value == "":
        return None
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    if NUMBER.fullmatch(text):
        return Decimal(text)
    if DATE.match(text):
        with suppress(ValueError):
            time = datetime.fromisoformat(text)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    return text


def _key_order(key: Key) -> list[tuple[str, Any]]:
    return [(type(part).__name__, part) for part in key]


def _compare(
    key: Key, lefts: list[Record], rights: list[Record], fields: list[str], tolerance: Decimal
) -> Iterator[tuple[str, str | None, Any, Any]]:
    if all(part is None for part in key):
        yield "no_key", None, lefts, rights
    elif len(lefts) > 1 or len(rights) > 1:
        yield "repeated_key", None, lefts, rights
    elif not rights:
        yield "only_left", None, lefts[0], None
    elif not lefts:
        yield "only_right", None, None, rights[0]
    else:
        for field in fields:
            first, second = lefts[0].get(field), rights[0].get(field)
            if not _equal(comparable(first), comparable(second), tolerance):
                yield "different", field, first, second


def _equal(first: object, second: object, tolerance: Decimal) -> bool:
    if isinstance(first, Decimal) and isinstance(second, Decimal):
        return abs(first - second) <= tolerance
    return first == second
