"""The format of a catalog entry."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from gateway.toolkit.files import Model, suggestion

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class Package(Model):
    registry: Literal["pypi", "npm"]
    name: str = Field(pattern=r"^(@\w[\w.-]*/)?\w[\w.-]*$")
    version: str = Field(pattern=r"^\d[\w.+-]*$")
    """An exact version."""
    program: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")
    """The command that it installs, if that is not its name."""
    also: list[str] = Field(default=[])
    """More requirements for its environment, such as a cap on a dependency."""

    def __str__(self) -> str:
        return f"{self.registry}:{self.name}@{self.version}"


class Option(Model):
    description: str
    type: Literal["text", "path", "folder", "url", "secret"] = "text"
    """A path is relative to the project; a folder is a path that must exist; a secret goes to the store."""
    default: str | None = None
    optional: bool = False
    """Without a value, whatever uses it is left out."""

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional


class Store(Model):
    uri: str
    type: str
    sources: list[str] = Field(default=[])
    """The kinds of data that it holds."""


class Entry(Model):
    description: str
    package: Package | None = None
    module: str | None = None
    """A Python module that ships with Fracta."""
    options: dict[str, Option] = Field(default={})
    server: dict[str, Any] = Field(default={})
    """As under `servers` in the settings, with `{{option}}` in its texts."""
    stores: list[Store] = Field(default=[])
    """The data behind it, for the graph."""
    interop: Literal["called", "listed", "no"] = "no"
    """What `make interop` does with it."""
    note: str = ""
    """What to know before using it."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        ways = [self.package, self.module, self.server.get("command"), self.server.get("url")]
        if sum(map(bool, ways)) != 1:
            raise ValueError("needs exactly one of `package`, `server.command` and `server.url`")
        for name in PLACEHOLDER.findall(f"{self.server} {self.stores}"):
            if name not in self.options:
                raise ValueError(
                    f"uses {{{{{name}}}}}, which is not in `options`. {suggestion(name, self.options)}"
                )
        if any(self.options[name].type == "secret" for name in PLACEHOLDER.findall(str(self.stores))):
            raise ValueError("uses a secret in `stores`, which everyone may read. Use another option")
        return self
