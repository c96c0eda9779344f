"""Tells from a CSV file's first line which label its rows have, where nothing says so."""

import re
from pathlib import Path

from gateway.toolkit.cli import Client
from ontologies.exchange.sheets import DELIMITERS, plain


def guess_label(client: Client, path: Path, text: str) -> str | None:
    """The one label that has all the columns as properties. The file's name settles a tie."""
    first_line = text[:100_000].lstrip().splitlines()[0]
    columns = set(map(plain, re.split(f"[{DELIMITERS}]", first_line))) - {""}
    if "label" in columns or {"from", "to"} <= columns:
        return None
    fitting = [
        label["label"]
        for family in client.call("graph_schema")["ontologies"]
        for label in family["labels"]
        if columns <= {"key", *map(plain, label["properties"])} and columns & {"key", plain(label["key"])}
    ]
    named = {label for label in fitting if plain(path.stem) in (plain(label), f"{plain(label)}s")}
    labels = named or set(fitting)
    return labels.pop() if len(labels) == 1 else None
