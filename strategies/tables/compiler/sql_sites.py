"""Finds a value among a query's literals, and never in its names, comments or `GROUP BY 1`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from strategies.tables.compiler.parameters import LIMIT, Site, same, spans
from strategies.tables.compiler.sql_tokens import Tokens

_COMPARISONS = {"=", "==", "!=", "<>", "<", "<=", ">", ">=", "LIKE", "ILIKE", "GLOB", "BETWEEN", "IN"}
_IN_WORDS = {"<": "upper bound of", "<=": "upper bound of", ">": "lower bound of", ">=": "lower bound of"}

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
"""A date that starts a time, as in '2024-01-31 23:59:59', is there by no chance."""


@dataclass(frozen=True)
class SqlSite(Site):
    first: int = 0
    """The index of its first token."""
    inside: tuple[int, int] | None = None
    """Where the value is within a longer string."""


def sql_sites(tokens: Tokens, name: str, value: Any) -> Iterator[SqlSite]:
    for at, token in enumerate(tokens):
        if isinstance(value, list):
            if token.key in ("(", "[") and (close := _list_end(tokens, at, value)):
                yield SqlSite(name, token.start, tokens[close].end, True, _subject(tokens, at), at)
            continue
        literal, last = _literal(tokens, at)
        if literal is not None and same(literal, value) and not _is_position(tokens, at):
            sure = _is_compared(tokens, at, last) or (isinstance(value, str) and not _is_label(tokens, at))
            column, fractional = _comparison(tokens, at)[1], isinstance(literal, float)
            end, subject = tokens[last].end, _subject(tokens, at)
            yield SqlSite(name, token.start, end, sure, subject, at, column=column, fractional=fractional)
        elif isinstance(literal, str) and isinstance(value, str | int) and not isinstance(value, bool):
            before = tokens.at(at - 1).key
            sure = before == "INTERVAL" or (isinstance(value, str) and before in ("LIKE", "ILIKE", "GLOB"))
            is_day = _DAY.fullmatch(str(value)) is not None and _DAY.match(literal) is not None
            for start, end, alone in spans(literal, str(value)):
                yield SqlSite(
                    name,
                    token.start,
                    token.end,
                    is_day or (sure and alone),
                    _subject(tokens, at),
                    at,
                    (start, end),
                )


def _literal(tokens: Tokens, at: int) -> tuple[Any, int]:
    """The constant that starts at this token, if any, and its last token."""
    token, before = tokens.at(at), tokens.at(at - 1)
    if token.key == "-" and tokens.at(at + 1).kind == "number" and _expects_operand(tokens, at):
        return -_number(tokens[at + 1].text), at + 1
    if token.kind == "number":
        is_negated = before.key == "-" and _expects_operand(tokens, at - 1)
        return None if is_negated else _number(token.text), at
    if token.key in ("TRUE", "FALSE") and before.key not in ("IS", "NOT"):
        return token.key == "TRUE", at
    return token.string, at


def _number(text: str) -> int | float:
    digits = text.replace("_", "")
    return int(digits) if digits.isdigit() and len(digits) < 100 else float(digits)


def _expects_operand(tokens: Tokens, at: int) -> bool:
    return tokens.at(at - 1).key in _COMPARISONS | {
        "(",
        "[",
        ",",
        "AND",
        "OR",
        "THEN",
        "ELSE",
        "SELECT",
        "*",
        "+",
    }


def _list_end(tokens: Tokens, at: int, values: list[Any]) -> int | None:
    if tokens[at].key == "(" and tokens.at(at - 1).key != "IN":
        return None
    found = []
    while True:
        literal, last = _literal(tokens, at + 1)
        found.append(literal)
        at = last + 1
        if literal is None or tokens.at(at).key != ",":
            break
    matches = tokens.at(at).key in (")", "]") and sorted(map(repr, found)) == sorted(map(repr, values))
    return at if matches else None


def _is_position(tokens: Tokens, at: int) -> bool:
    token = tokens[at]
    return (
        token.kind == "number" and token.clause in ("GROUP", "ORDER") and tokens.at(at - 1).key in ("BY", ",")
    )


def _is_compared(tokens: Tokens, first: int, last: int) -> bool:
    before = tokens.at(first - 1).key
    sides = ((first - 1, first - 2), (last + 1, last + 2))
    if any(
        tokens.at(sign).key == "=" and tokens.at(other).text == tokens[first].text for sign, other in sides
    ):
        return False  # The filler `1 = 1`.
    return (
        before in _COMPARISONS | {"LIMIT", "INTERVAL"}
        or (tokens.at(last + 1).key in _COMPARISONS and before not in ("*", "/", "+", "-", "%"))
        or (before == "AND" and any(tokens.at(first - back).key == "BETWEEN" for back in (3, 4)))
        or tokens[first].clause == "IN"
    )


def _is_label(tokens: Tokens, at: int) -> bool:
    """A JSON key, or text that is only put out."""
    return tokens.at(at - 1).key in ("->", "->>", "THEN", "ELSE", "AS", "ESCAPE")


def _subject(tokens: Tokens, at: int) -> str:
    """Words for what the value decides, where the query makes that plain."""
    operator, column, negated = _comparison(tokens, at)
    return "most rows to return" if column == LIMIT else _phrase(operator, column, negated) if column else ""


def _comparison(tokens: Tokens, at: int) -> tuple[str, str, bool]:
    """The operator before the value, the column or call on its left, and whether it is negated."""
    if tokens.at(at - 1).key == LIMIT:
        return "", LIMIT, False
    operator = next((back for back in (1, 2) if tokens.at(at - back).key in _COMPARISONS), None)
    if operator is None:
        return "", "", False
    key, end = tokens[at - operator].key, at - operator - 1
    has_not = tokens.at(end).key == "NOT"
    return key, _operand(tokens, end - has_not), has_not or key in ("!=", "<>")


def _operand(tokens: Tokens, end: int) -> str:
    """The column, JSON key or call that ends at this token."""
    left = tokens.at(end)
    if left.key == ")":
        opening = next(back for back in range(end - 1, -2, -1) if tokens.at(back).depth <= left.depth)
        if tokens.at(end - 2).key not in ("->>", "->"):
            call, parts = tokens.at(opening - 1), tokens[opening - 1 : end + 1]
            is_call = call.kind == "word" and call.end == tokens.at(opening).start
            return "".join(part.text + " " * (part.key in ("DISTINCT", ",")) for part in parts if is_call)
        left = tokens.at(end - 1)
    return left.string.removeprefix("$.") if left.string else left.text.strip('"') if left.name else ""


def _phrase(operator: str, column: str, negated: bool) -> str:
    if operator in _IN_WORDS or operator == "BETWEEN":
        return f"{_IN_WORDS.get(operator, 'lower bound of')} {column}"
    if operator in ("LIKE", "ILIKE", "GLOB"):
        return f"text to {'rule out' if negated else 'look for'} in {column}"
    values = f"values of {column}" if operator == "IN" else column
    return f"{values} to {'leave out' if negated else 'look for'}"
