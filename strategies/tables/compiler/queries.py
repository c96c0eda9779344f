"""Rewrites an explored query as a step's: values are bound, the clock is the run's, tables have their names."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from strategies.tables.compiler.python_text import Code, free_name, source
from strategies.tables.compiler.sql_layout import laid_out
from strategies.tables.compiler.sql_sites import SqlSite
from strategies.tables.compiler.sql_tokens import Tokens, edited, tokenize

type Edit = tuple[int, int, str]

_TYPED_LITERALS = {"TIMESTAMP", "TIMESTAMPTZ", "DATETIME", "DATE", "TIME", "INTERVAL", "UUID", "JSON"}
_UNITS = {
    unit + plural
    for unit in ("SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "YEAR")
    for plural in ("", "S")
}
_CLOCK = {
    "NOW": "$now",
    "CURRENT_TIMESTAMP": "$now",
    "GET_CURRENT_TIMESTAMP": "$now",
    "LOCALTIMESTAMP": "$now::TIMESTAMP",
    "CURRENT_DATE": "$now::DATE",
    "TODAY": "$now::DATE",
}
_BEFORE_TABLE = {"FROM", "JOIN", "PIVOT", "UNPIVOT", "SUMMARIZE", "DESCRIBE", "TABLE"}


@dataclass(frozen=True)
class BoundQuery:
    sql: str
    values: dict[str, Code]
    """The Python expression for each `$name`."""


def bind_query(sql: str, sites: Iterable[SqlSite], renamed: Mapping[str, str]) -> BoundQuery:
    """`renamed` has the new names of tables, by their old ones in lower case."""
    tokens = tokenize(sql)
    values: dict[str, Code] = {}
    by_token: dict[int, list[SqlSite]] = defaultdict(list)
    for site in sites:
        by_token[site.first].append(site)
    edits = [_bound(tokens, sharing, values) for sharing in by_token.values()]
    text = edited(sql, [*edits, *_clock_edits(tokens), *_rename_edits(tokens, renamed)])
    values["now"] = Code("ctx.now")
    used = dict.fromkeys(token.text[1:] for token in tokenize(text) if token.text[0] == "$")
    return BoundQuery(laid_out(text), {name: values[name] for name in used if name in values})


def _bound(tokens: Tokens, sites: list[SqlSite], values: dict[str, Code]) -> Edit:
    """Replaces one literal, and adds what to bind there to `values`."""
    site = next((site for site in sites if site.inside is None), sites[0])
    before, token, after = (tokens.at(site.first + offset) for offset in (-1, 0, 1))
    is_pattern = bool(site.inside) and before.key in ("LIKE", "ILIKE") and after.key not in ("ESCAPE", "||")
    if site.inside:
        code = _f_string(token.string or "", sites, is_pattern=is_pattern)
        others = [name for name, other in values.items() if other != code]
        name = free_name([f"{site.name}_{'pattern' if is_pattern else 'text'}"], others)
    else:
        name, code = site.name, Code(f"ctx.params[{source(site.name)}]")
    values[name] = code
    if before.key == "INTERVAL" and (after.key in _UNITS or token.kind != "string"):
        return site.start, site.end, f"(${name})"
    if before.key in _TYPED_LITERALS and token.kind == "string":
        return before.start, site.end, f"${name}::{before.key}"
    gap = " " * (before.end == site.start and before.kind == "word")
    return site.start, site.end, f"{gap}${name}" + " ESCAPE '!'" * is_pattern


def _f_string(text: str, sites: list[SqlSite], *, is_pattern: bool) -> Code:
    """The expression for a literal that holds values among other text. It is bound whole."""

    def constant(piece: str) -> str:
        escaped = json.dumps(piece.replace("!", "!!") if is_pattern else piece, ensure_ascii=False)[1:-1]
        return escaped.replace("{", "{{").replace("}", "}}")

    position, written = 0, ""
    for (start, end), name in sorted((site.inside, site.name) for site in sites if site.inside):
        if start >= position:
            value = f"like_literal(ctx.params[{name!r}])" if is_pattern else f"ctx.params[{name!r}]"
            written, position = f"{written}{constant(text[position:start])}{{{value}}}", end
    return Code(f'f"{written}{constant(text[position:])}"')


def _clock_edits(tokens: Tokens) -> Iterator[Edit]:
    for at, token in enumerate(tokens):
        is_call = (tokens.at(at + 1).key, tokens.at(at + 2).key) == ("(", ")")
        is_keyword = token.key.startswith(("CURRENT_", "LOCAL")) and tokens.at(at - 1).key not in (".", "AS")
        if token.key in _CLOCK and (is_call or is_keyword):
            yield token.start, tokens[at + 2].end if is_call else token.end, _CLOCK[token.key]


def _rename_edits(tokens: Tokens, renamed: Mapping[str, str]) -> Iterator[Edit]:
    for at, token in enumerate(tokens):
        before = tokens.at(at - 1).key
        is_table = before in _BEFORE_TABLE or (before == "," and token.clause in ("FROM", "ON"))
        if (
            token.name
            and token.name in renamed
            and (is_table or (tokens.at(at + 1).key == "." and before != "."))
        ):
            yield token.start, token.end, renamed[token.name]
