"""Finds entries: the shipped ones, and a project's own in `catalog/*.yaml`, which win."""

import asyncio
from functools import cache
from pathlib import Path

from catalog.entry import Entry
from gateway.toolkit.files import FileProblems, ToolError, read_yaml, suggestion

SHIPPED = Path(__file__).with_name("known")

type Entries = dict[str, Entry | FileProblems]


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("[!.]*")) if path.suffix in (".yaml", ".yml")}


@cache
def _shipped_entry(path: Path) -> Entry:
    return read_yaml(path).validate(Entry)


def shipped_entries() -> dict[str, Entry]:
    return {name: _shipped_entry(path) for name, path in _files(SHIPPED).items()}


def project_entries(project: Path) -> Entries:
    """A bad file spoils only its own entry."""
    entries: Entries = {}
    for name, path in _files(project / "catalog").items():
        try:
            entries[name] = read_yaml(path).validate(Entry)
        except FileProblems as problems:
            entries[name] = problems
    return entries


class Shelf:
    """The entries in force. Agents can edit a project's files, so those are read only at an operator's word."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._shipped = _files(SHIPPED)
        self._own: Entries = {}

    async def reload(self, only: str | None = None) -> set[str]:
        """Reads the project's entries again, and names those that changed."""
        fresh = await asyncio.to_thread(project_entries, self._project)
        changed = {
            name
            for name in ({only} if only else {*fresh, *self._own})
            if fresh.get(name) != self._own.get(name)
        }
        for name in changed:
            if name not in fresh:
                del self._own[name]
            elif isinstance(fresh[name], Entry) or only or not isinstance(self._own.get(name), Entry):
                self._own[name] = fresh[name]
        return {name for name in changed if self._own.get(name) is fresh.get(name)}

    async def entry(self, name: str) -> Entry:
        if name not in self._own and name not in self._shipped:
            await self.reload(name)  # It may be new, and named by an operator at another replica.
        own = self._own.get(name)
        if isinstance(own, FileProblems):
            raise FileProblems(own.problems)
        if own:
            return own
        if name not in self._shipped:
            known = suggestion(name, {*self._shipped, *self._own})
            raise ToolError(f"The catalog has no entry {name[:100]!r}. {known}", "not_found")
        return _shipped_entry(self._shipped[name])
