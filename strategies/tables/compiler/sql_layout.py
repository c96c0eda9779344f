"""Lays out a query that was typed on one line: a clause to a line, and long lists broken up."""

import textwrap

from strategies.tables.compiler.sql_tokens import Token, Tokens, tokenize

WIDTH = 88
INDENT = "    "

_STARTS = {"SELECT", "FROM", "WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT"}
_SETS = {"UNION", "INTERSECT", "EXCEPT"}
_JOINS = {
    "JOIN",
    "LEFT",
    "RIGHT",
    "FULL",
    "INNER",
    "OUTER",
    "CROSS",
    "NATURAL",
    "ASOF",
    "SEMI",
    "ANTI",
    "POSITIONAL",
}
# Only words that cannot be a bare column's name, whose case would show in the result.
_KEYWORDS = _STARTS | _SETS | {
    "ALL", "AND", "AS", "ASC", "BETWEEN", "BY", "CASE", "DESC", "DISTINCT", "ELSE", "END", "ILIKE", "IN", "IS",
    "JOIN", "LIKE", "NOT", "NULL", "OFFSET", "ON", "OR", "THEN", "USING", "WHEN", "WITH",
}  # fmt: skip


def laid_out(sql: str) -> str:
    """A query that its author spread over lines keeps their layout."""
    tokens = tokenize(sql, comments=True)
    while tokens and tokens[-1].key == ";":
        sql = sql[: tokens.pop().start]
    if any("\n" in token.text for token in tokens if token.kind != "comment"):
        return sql.strip()
    if "\n" in sql.strip() or any(token.kind == "comment" for token in tokens):
        first, _, rest = sql.replace("\r\n", "\n").rstrip().partition("\n")
        return f"{first.strip()}\n{textwrap.dedent(rest)}".strip()
    return "\n".join(_query(tokens))


def _query(tokens: Tokens) -> list[str]:
    depth = tokens.at(0).depth
    starts = [
        at
        for at, token in enumerate(tokens)
        if at == 0 or (token.depth == depth and _starts_clause(tokens, at))
    ]
    return [
        line
        for start, end in zip(starts, [*starts[1:], None], strict=False)
        for line in _clause(Tokens(tokens[start:end]))
    ]


def _starts_clause(tokens: Tokens, at: int) -> bool:
    key, before = tokens[at].key, tokens.at(at - 1).key
    if before in (".", "AS", "WITHIN") or (key, before) == ("FROM", "DISTINCT"):
        return False
    return key in _STARTS | _SETS or (_in_join(tokens, at) and before not in _JOINS)


def _in_join(tokens: Tokens, at: int) -> bool:
    while tokens.at(at).key in _JOINS - {"JOIN"}:
        at += 1
    return tokens.at(at).key == "JOIN"


def _clause(tokens: Tokens) -> list[str]:
    lines = _with_subqueries(tokens)
    if all(len(line) <= WIDTH for line in lines) or tokens[0].key == "WITH":
        return lines
    if tokens[0].key == "SELECT":
        head = 2 if tokens.at(1).key == "DISTINCT" and tokens.at(2).key != "ON" else 1
        items = _split(Tokens(tokens[head:]), after={","})
        return [
            _line(Tokens(tokens[:head])),
            *(INDENT + line for item in items for line in _with_subqueries(item)),
        ]
    first, *rest = _split(tokens, before={"AND", "OR", "ON"})
    return [*_with_subqueries(first), *("  " + line for part in rest for line in _with_subqueries(part))]


def _split(tokens: Tokens, *, before: set[str] | None = None, after: set[str] | None = None) -> list[Tokens]:
    parts, between = [Tokens()], False
    for token in tokens:
        level = token.depth == tokens[0].depth
        if level and token.key in (before or ()) and not between:
            parts.append(Tokens())
        if level and token.key in ("BETWEEN", "AND"):
            between = token.key == "BETWEEN"
        parts[-1].append(token)
        if level and token.key in (after or ()):
            parts.append(Tokens())
    return [part for part in parts if part]


def _with_subqueries(tokens: Tokens) -> list[str]:
    for at, token in enumerate(tokens):
        if token.key != "(" or tokens.at(at + 1).key not in ("SELECT", "WITH", "FROM"):
            continue
        close = next(
            (end for end in range(at + 1, len(tokens)) if tokens[end].depth <= token.depth), len(tokens)
        )
        inner = Tokens(tokens[at + 1 : close])
        if tokens.at(at - 1).key == "AS" or len(_line(inner)) > WIDTH // 2:
            inside = [INDENT + line for line in _query(inner)]
            return [_line(Tokens(tokens[: at + 1])), *inside, *_with_subqueries(Tokens(tokens[close:]))]
    return [_line(tokens)]


def _line(tokens: Tokens) -> str:
    return "".join(
        _gap(tokens.at(at - 1), token) * bool(at) + _cased(tokens, at) for at, token in enumerate(tokens)
    )


def _gap(before: Token, token: Token) -> str:
    return " " if before.end < token.start or before.key == "," else ""


def _cased(tokens: Tokens, at: int) -> str:
    token = tokens[at]
    is_name = tokens.at(at - 1).key in (".", "AS") or tokens.at(at + 1).key == ":"
    return token.key if (token.key in _KEYWORDS or _in_join(tokens, at)) and not is_name else token.text
