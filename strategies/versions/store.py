"""Versions on disk, named by their content. Nothing here is ever changed."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from gateway.toolkit.files import Document, FileProblems, ToolError, parse_yaml, read_text
from strategies.definition.cases import Case
from strategies.definition.contract import Contract, read_contract
from strategies.definition.outline import Outline, outline_of
from strategies.staging.binding import Binding, load_binding

ID_LENGTH = 16
MAX_BYTES = 1024**3

type Files = Mapping[str, bytes | Path]


def is_recorded(path: str) -> bool:
    """Real data that a test was made from. It is never shown or exported."""
    return path.startswith("tests/recorded")


@dataclass(frozen=True)
class Version:
    id: str
    files: dict[str, Path]
    """Each file's stored copy, by its path in the strategy's folder."""
    location: str = ""
    """Where its author edits it, for messages."""

    @cached_property
    def _contract(self) -> tuple[Contract, list[str]]:
        return read_contract(self.document("contract.yaml"))

    @property
    def contract(self) -> Contract:
        return self._contract[0]

    @property
    def name(self) -> str:
        return self.contract.name

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.id}"

    @cached_property
    def code(self) -> dict[str, Path]:
        """What a run may read: neither its tests nor its bindings."""
        withheld = ("tests/", "bindings/", "binding.yaml")
        return {name: path for name, path in self.files.items() if not name.startswith(withheld)}

    @cached_property
    def outline(self) -> Outline:
        return outline_of(
            {name: path.read_bytes() for name, path in self.code.items() if name.endswith(".py")}
        )

    @cached_property
    def binding(self) -> Binding:
        return load_binding(self.document("binding.yaml")) if "binding.yaml" in self.files else Binding()

    @cached_property
    def shipped_bindings(self) -> dict[str, Binding]:
        return {
            PurePosixPath(name).stem: load_binding(self.document(name)) for name in self._yaml_in("bindings")
        }

    @property
    def warnings(self) -> list[str]:
        return [
            *self._contract[1],
            *self.binding.warnings,
            *(self.located(each) for each in self.outline.warnings),
        ]

    @property
    def composes(self) -> set[str]:
        declared = {name for name in self.contract.requires.strategies or () if "*" not in name}
        return declared | self.outline.strategies

    def cases(self) -> dict[str, Case]:
        """By name. A file holds one case, or a list of them."""
        cases: dict[str, Case] = {}
        for path in self._yaml_in("tests"):
            document, stem = self.document(path), PurePosixPath(path).stem
            if isinstance(document.data, list):
                listed = enumerate(document.validate(list[Case]), 1)
                cases |= {f"{stem}[{number}] {case.name}".strip(): case for number, case in listed}
            else:
                cases[stem] = document.validate(Case)
        return cases

    def verify(self) -> None:
        """Raises what is wrong with its contract, binding and steps, all together."""
        missing = [name for name in ("contract.yaml", "strategy.py") if name not in self.files]
        problems = [self.located(f"{name}: is missing. Add it.") for name in missing]
        for part in () if missing else ("contract", "binding", "shipped_bindings"):
            try:
                getattr(self, part)
            except FileProblems as error:
                problems += error.problems
        if problems := problems + [self.located(problem) for problem in self.outline.problems]:
            raise FileProblems(problems)

    def text(self, name: str) -> str:
        try:
            return read_text(self.files[name])
        except FileProblems as error:
            raise FileProblems([str(error).replace(str(self.files[name]), self.located(name))]) from None

    def document(self, name: str) -> Document:
        return parse_yaml(self.text(name), self.located(name))

    def located(self, text: str) -> str:
        return f"{self.location}/{text}" if self.location else text

    def _yaml_in(self, folder: str) -> list[str]:
        paths = map(PurePosixPath, sorted(self.files))
        return [
            str(path) for path in paths if str(path.parent) == folder and path.suffix in (".yaml", ".yml")
        ]


class VersionStore:
    """Its methods block."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, files: Files, location: str = "") -> Version:
        if (
            sum(len(data) if isinstance(data, bytes) else data.stat().st_size for data in files.values())
            > MAX_BYTES
        ):
            raise ToolError(
                f"{location or 'The strategy'}: is larger than the limit of {MAX_BYTES:,} bytes.", "limit"
            )
        digests = {name: self._keep(files[name]) for name in sorted(files)}
        manifest = json.dumps(digests, indent=1).encode()
        version = hashlib.sha256(manifest).hexdigest()[:ID_LENGTH]
        self._write(f"{version}.json", manifest)
        return Version(version, {name: self._folder / digest for name, digest in digests.items()}, location)

    def load(self, version: str) -> Version:
        try:
            digests = json.loads((self._folder / f"{version}.json").read_bytes())
        except FileNotFoundError:
            message = f"The files of version {version} are not in FRACTA_HOME. Restore them from a backup."
            raise ToolError(message, "not_found") from None
        return Version(version, {name: self._folder / digest for name, digest in digests.items()})

    def _keep(self, data: bytes | Path) -> str:
        if isinstance(data, bytes):
            digest = hashlib.sha256(data).hexdigest()
        else:
            with data.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._write(digest, data)
        return digest

    def _write(self, name: str, data: bytes | Path) -> None:
        if (self._folder / name).exists():
            return
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        draft = self._folder / f".{os.urandom(8).hex()}"
        if isinstance(data, bytes):
            draft.write_bytes(data)
        else:
            shutil.copyfile(data, draft)
        draft.chmod(0o400)
        draft.replace(self._folder / name)
