"""Rewrites an explored query as a step's: values are bound, the clock is the run's, tables have their names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from strategies.tables.compiler.python_text import Code, source
from strategies.tables.compiler.sql_layout import laid_out
from strategies.tables.compiler.sql_sites import SqlSite
from strategies.tables.compiler.sql_tokens import Tokens, edited, string_literal, tokenize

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
    site = next((site for site in sites if site.inside is None), sites[0])
    before, after = tokens.at(site.first - 1), tokens.at(site.first + 1)
    if site.inside is None:
        values[site.name] = _parameter(site.name)
        expression = f"${site.name}"
    elif before.key in ("LIKE", "ILIKE") and after.key != "ESCAPE":
        values |= {f"{each.name}_text": Code(f"like_literal({_parameter(each.name)})") for each in sites}
        return site.start, site.end, _joined(tokens, sites, for_like=True) + " ESCAPE '!'"
    else:
        values |= {each.name: _parameter(each.name) for each in sites}
        expression = f"({_joined(tokens, sites, for_like=False)})"
    if before.key == "INTERVAL" and (after.key in _UNITS or tokens[site.first].kind != "string"):
        return site.start, site.end, f"({expression})"
    if before.key in _TYPED_LITERALS and tokens[site.first].kind == "string":
        return before.start, site.end, f"{expression}::{before.key}"
    return site.start, site.end, " " * (before.end == site.start and before.kind == "word") + expression


def _joined(tokens: Tokens, sites: list[SqlSite], *, for_like: bool) -> str:
    """A string that holds values, as its pieces with the bound values between them."""
    text, position, pieces = tokens[sites[0].first].string or "", 0, []

    def add_text(piece: str) -> None:
        if piece:
            pieces.append(string_literal(piece.replace("!", "!!") if for_like else piece))

    for (start, end), name in sorted((site.inside, site.name) for site in sites if site.inside):
        if start >= position:
            add_text(text[position:start])
            pieces.append(f"${name}_text" if for_like else f"${name}")
            position = end
    add_text(text[position:])
    return " || ".join(pieces if len(pieces) > 1 or for_like else [f"{pieces[0]}::VARCHAR"])


def _parameter(name: str) -> Code:
    return Code(f"ctx.params[{source(name)}]")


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
        if token.name in renamed and (is_table or (tokens.at(at + 1).key == "." and before != ".")):
            yield token.start, token.end, renamed[token.name]
