"""A run's result as a table, JSON, CSV or Parquet."""

import csv
import io
import json
import re
import sys
from pathlib import Path
from typing import Any

import click

from gateway.toolkit.cli import ToolError, note, printable, show

type Json = dict[str, Any]

FORMATS = ("table", "json", "csv", "parquet")

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?")


def emit(answer: Json, format_: str, output: Path | None, key: str | None) -> None:
    if format_ == "table":
        _print({key: _rows(answer["result"], key)} if key else answer["result"])
        return
    if format_ == "json":
        data = json.dumps(answer, indent=2, ensure_ascii=False).encode() + b"\n"
    else:
        data = (_csv if format_ == "csv" else _parquet)(_rows(answer["result"], key))
    try:
        output.write_bytes(data) if output else sys.stdout.buffer.write(data)
    except (PermissionError, IsADirectoryError, FileNotFoundError) as error:
        raise ToolError(
            f"{output} cannot be written: {error.strerror}. The run was {answer['run_id']}."
        ) from None


def _print(result: Any) -> None:
    parts = result if isinstance(result, dict) else {"rows" if isinstance(result, list) else "result": result}
    tables = {
        name: value
        for name, value in parts.items()
        if _is_table(value) or (name == "rows" and isinstance(value, list))
    }
    for name, value in parts.items():
        if name not in tables:
            click.echo(printable(f"{name}: {_text(value)}"))
    for name, rows in tables.items():
        if len(parts) > 1:
            click.echo(printable(f"\n{name} ({len(rows):,})"))
        show(_rows(rows, None), empty="No rows.")


def _rows(result: Any, key: str | None) -> list[Json]:
    if isinstance(result, dict):
        lists = [name for name, value in result.items() if _is_table(value) or value == []]
        if key and not isinstance(result.get(key), list):
            raise ToolError(f"The result has no list {key!r}. It has: {', '.join(lists) or 'none'}.")
        chosen = key or ("rows" if isinstance(result.get("rows"), list) else next(iter(lists), None))
        if not key and len(lists) > 1:
            note(f"This is {chosen!r}. For another of {', '.join(lists)}, use --rows.")
        result = result[chosen] if chosen else [result]
    return [
        row if isinstance(row, dict) else {"value": row}
        for row in (result if isinstance(result, list) else [result])
    ]


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _columns(rows: list[Json]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _csv(rows: list[Json]) -> bytes:
    columns, text = _columns(rows), io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)] if rows else []
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    """Logs hold what attackers typed, and a spreadsheet would run it as a formula."""
    text = "" if value is None else _text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) and text != "-" else text


def _parquet(rows: list[Json]) -> bytes:
    import pyarrow
    import pyarrow.parquet

    def column(values: list[Any]) -> Any:
        kinds = {type(value) for value in values} - {type(None)}
        try:
            if (len(kinds) <= 1 and not kinds & {dict, list}) or kinds == {int, float}:
                return pyarrow.array(values)
        except (OverflowError, pyarrow.ArrowException):
            pass  # No type holds them all exactly, but text does.
        return pyarrow.array([None if value is None else _text(value) for value in values])

    file = io.BytesIO()
    columns = {name: column([row.get(name) for row in rows]) for name in _columns(rows)}
    # Readers refuse a file with no columns.
    pyarrow.parquet.write_table(
        pyarrow.table(columns or {"value": pyarrow.array([], pyarrow.string())}), file
    )
    return file.getvalue()
