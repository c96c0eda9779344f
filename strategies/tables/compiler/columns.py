"""Which columns of the fetched tables an answer needs. A contract that asks for fewer binds to more backends."""

import re
from collections.abc import Sequence

from strategies.staging.table import Column
from strategies.tables.compiler.sql_tokens import Tokens, tokenize
from strategies.tables.shelf import Queried, Table

_SEE_WHOLE_ROWS = {"NATURAL", "COLUMNS", "SUMMARIZE", "DESCRIBE", "PIVOT", "UNPIVOT", "#"}
_COMPARE_ROWS = {"DISTINCT", "UNION", "INTERSECT", "EXCEPT", "ALL"}


def needed_columns(table: Table, lineage: Sequence[Table]) -> list[Column]:
    readers = _readers(table, lineage)
    queries = [tokenize(reader.origin.sql) for reader in readers if isinstance(reader.origin, Queried)]
    if not queries or any(map(_depends_on_all_columns, queries)):
        return list(table.columns)
    named = {token.name for tokens in queries for token in tokens}
    # A join's second column of one name comes out as `name_1`.
    named |= {re.sub(r"_\d+$", "", name) for name in named if name}
    for column in lineage[-1].columns:
        named |= {column.name.lower(), re.sub(r"_\d+$", "", column.name.lower())}
    return [column for column in table.columns if column.name.lower() in named] or [table.columns[0]]


def _readers(table: Table, lineage: Sequence[Table]) -> list[Table]:
    reached = {table.id: table}
    for other in lineage:
        if isinstance(other.origin, Queried) and reached.keys() & other.origin.sources.values():
            reached[other.id] = other
    return list(reached.values())


def _depends_on_all_columns(tokens: Tokens) -> bool:
    """Whether columns that it never names could change its rows, even if they did not while exploring."""
    keys = {
        token.key
        for at, token in enumerate(tokens)
        if (tokens.at(at - 1).key, token.key) != ("(", "DISTINCT")
    }
    starred = tokens.at(0).key == "FROM" or any(
        token.key == "*" and tokens.at(at - 1).key in ("SELECT", "DISTINCT", ",", ".")
        for at, token in enumerate(tokens)
    )
    return bool(keys & _SEE_WHOLE_ROWS or (starred and keys & _COMPARE_ROWS))
