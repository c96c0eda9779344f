"""Finds entries: the shipped ones, and a project's own in `catalog/*.yaml`, which win."""

from functools import cache
from pathlib import Path

from catalog.entry import Entry
from gateway.toolkit.files import ToolError, read_yaml, suggestion

SHIPPED = Path(__file__).with_name("known")


def entry_files(project: Path) -> dict[str, Path]:
    found = {
        path.stem: path
        for folder in (SHIPPED, project / "catalog")
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix in (".yaml", ".yml")
    }
    return dict(sorted(found.items()))


def read_entry(path: Path) -> Entry:
    return _shipped(path) if path.parent == SHIPPED else read_yaml(path).validate(Entry)


def find_entry(project: Path, name: str) -> Entry:
    files = entry_files(project)
    if name not in files:
        raise ToolError(f"The catalog has no entry {name!r}. {suggestion(name, files)}", "not_found")
    return read_entry(files[name])


@cache
def _shipped(path: Path) -> Entry:
    return read_yaml(path).validate(Entry)
