"""Rows that an agent or a test hands over, rather than a tool."""

from collections.abc import Sequence
from typing import Any

from gateway.toolkit.files import ToolError, suggestion
from strategies.staging.replies.page import Page, tabulate
from strategies.staging.table import Column


def given_rows(
    table: str, data: list[Any], names: Sequence[str] | None, columns: Sequence[Column] | None
) -> Page:
    """`data` holds objects, or arrays in the order of `names`, which is by default that of `columns`."""
    known = [column.name for column in columns or ()]
    if data and not isinstance(data[0], dict):
        if not (names or known):
            raise ToolError(f"The rows of table {table!r} are arrays. Name their `columns`.")
        page = tabulate(names or known, data, "arrays")
    else:
        page = Page(data, "objects", header=list(names) if names else None)
    given = dict.fromkeys(
        [*(page.header or ()), *(key for row in page.rows if isinstance(row, dict) for key in row)]
    )
    absent = [name for name in known if name not in given]
    # An unknown name beside an absent one is a slip, which would leave a column of nulls.
    if absent and (unknown := [name for name in given if name not in known]):
        raise ToolError(f"Table {table!r} has no column {unknown[0]!r}. {suggestion(unknown[0], absent)}")
    return page
