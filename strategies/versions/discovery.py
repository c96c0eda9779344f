"""The strategies that are files: the project's and the library's. Each edit becomes a version when next read."""

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gateway.toolkit.files import FileProblems, ToolError, read_yaml
from strategies.definition.folders import LIBRARY, own_files, python_source, shared_files, strategy_folders
from strategies.versions.store import Version, VersionStore

RESCAN_AFTER = 2
"""Seconds for which a known name is trusted to be in the same folder."""

type Stamp = dict[str, tuple[int, int, int]]


@dataclass(frozen=True)
class Found:
    name: str
    folder: Path
    origin: Literal["library", "project"]
    version: Version | None = None
    problems: list[str] = field(default_factory=list)
    shared: dict[str, Path] = field(default_factory=dict)
    stamp: Stamp = field(default_factory=dict)

    def usable(self) -> Version:
        if self.version is None:
            raise FileProblems(self.problems)
        return self.version


class Discovery:
    """Its methods block. They run none of a strategy's code."""

    def __init__(self, project: Path, home: Path, store: VersionStore) -> None:
        self._project, self._home, self._store = project.resolve(), home, store
        self._folders: dict[Path, Found] = {}
        self._library: dict[str, Found] | None = None
        self._names: dict[str, Found] = {}
        self._scanned = -float("inf")
        self._lock = threading.RLock()

    def scan(self) -> dict[str, Found]:
        """By name. The project's take the place of the library's."""
        with self._lock:
            if self._library is None:
                self._library = self._named([self.read(folder) for folder in strategy_folders(LIBRARY)])
            own = [self.read(folder) for folder in strategy_folders(self._project / "strategies")]
            self._names, self._scanned = self._library | self._named(own), time.monotonic()
            return self._names

    def find(self, name: str) -> Found | None:
        with self._lock:
            known = self._names.get(name)
            recent = known and known.origin == "project" and time.monotonic() - self._scanned < RESCAN_AFTER
            return known if known and recent and self.read(known.folder) is known else self.scan().get(name)

    def read(self, folder: Path) -> Found:
        origin: Literal["library", "project"] = "library" if folder.is_relative_to(LIBRARY) else "project"
        known = self._folders.get(folder)
        own: dict[str, Path] = {}
        try:
            own = own_files(folder)
            if known and known.stamp == _stamp(own | known.shared):
                return known
            found = self._snapshot(folder, origin, own)
        except (OSError, ToolError) as error:
            problem = (
                f"{error.filename}: cannot be read: {error.strerror}."
                if isinstance(error, OSError)
                else str(error)
            )
            found = Found(
                self._declared_name(own) or folder.name, folder, origin, problems=problem.split("\n")
            )
        self._folders[folder] = found
        return found

    def checked(self, path: Path) -> Path:
        """Agents may edit the project, and must not have the gateway read its own state for them through a link."""
        real = path.resolve()
        if real.is_relative_to(self._home) or not any(map(real.is_relative_to, (self._project, LIBRARY))):
            raise FileProblems([f"{path}: is a link to outside the project. Copy the file in."])
        if not real.is_file():
            raise FileProblems([f"{path}: is not an ordinary file. Remove it."])
        return real

    def _snapshot(self, folder: Path, origin: Literal["library", "project"], own: dict[str, Path]) -> Found:
        safe = {name: self.checked(path) for name, path in own.items()}
        shared = shared_files(folder, LIBRARY if origin == "library" else self._project / "strategies", safe)
        safe |= {name: self.checked(path) for name, path in shared.items()}
        stamp = _stamp(own | shared)
        files = {name: python_source(path) if name.endswith(".py") else path for name, path in safe.items()}
        location = folder.relative_to(self._project) if folder.is_relative_to(self._project) else folder
        version = self._store.save(files, str(location))
        try:
            version.verify()
        except FileProblems as error:
            return Found(
                self._declared_name(own) or folder.name, folder, origin, None, error.problems, shared, stamp
            )
        return Found(version.name, folder, origin, version, [], shared, stamp)

    def _declared_name(self, own: dict[str, Path]) -> str | None:
        try:
            return str(read_yaml(self.checked(own["contract.yaml"])).data["name"] or "")
        except (ToolError, KeyError, TypeError):
            return None

    @staticmethod
    def _named(found: list[Found]) -> dict[str, Found]:
        names: dict[str, Found] = {}
        for each in found:
            if first := names.get(each.name):
                clash = f"{each.folder}: the name {each.name!r} is also that of {first.folder}. Rename one of the two."
                each = Found(each.name, each.folder, each.origin, problems=[clash])
            names[each.name] = each
        return names


def _stamp(files: dict[str, Path]) -> Stamp:
    found = {name: path.stat() for name, path in files.items() if path.exists()}
    return {name: (status.st_ino, status.st_size, status.st_ctime_ns) for name, status in found.items()}
