"""Gives an entry's options their values, and puts those into its templates."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from catalog.entry import PLACEHOLDER, Entry, Option
from gateway.toolkit.files import ToolError, suggestion
from gateway.toolkit.secrets import secret_name


def option_values(server: str, entry: Entry, given: Mapping[str, Any], project: Path) -> dict[str, str]:
    """The value of each option that has one. All problems are raised together."""
    problems = [
        f"{key!r} is not an option. {suggestion(key, entry.options)}"
        for key in given
        if key not in entry.options
    ]
    values = {}
    for key, option in entry.options.items():
        value = option.default if given.get(key) in (None, "") else given[key]
        try:
            if value is not None:
                values[key] = _checked(option, value, project)
            elif option.required and option.type == "secret":
                values[key] = f"${{secret:{secret_name(server, key)}}}"
            elif option.required:
                raise ValueError(
                    f"is required ({option.description}). Pass --with {key}=..., or set it in `with`"
                )
        except ValueError as error:
            problems.append(f"The option {key!r} {error}.")
    if problems:
        raise ToolError(" ".join(problems))
    return values


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _checked(option: Option, value: object, project: Path) -> str:
    if isinstance(value, dict | list):
        raise ValueError("takes one value, not a list or mapping")
    text = as_text(value)
    if text.startswith("${"):
        return text
    if option.type == "url":
        if not text.startswith(("http://", "https://")):
            raise ValueError("is not a URL. Start it with https:// or http://")
        return text.rstrip("/")
    if option.type in ("path", "folder"):
        text = os.path.normpath(project / os.path.expanduser(text))
        if option.type == "folder" and not os.path.isdir(text):
            raise ValueError(f"names {text}, which is not a folder. Create it, or correct the path")
    return text


def filled(template: Any, values: Mapping[str, str]) -> Any:
    """Replaces each placeholder once. Items that use an option with no value are dropped."""
    if isinstance(template, dict):
        return {key: filled(item, values) for key, item in template.items() if _is_supplied(item, values)}
    if isinstance(template, list):
        return [filled(item, values) for item in template if _is_supplied(item, values)]
    if isinstance(template, str):
        return PLACEHOLDER.sub(lambda found: values[found[1]], template)
    return template


def _is_supplied(item: object, values: Mapping[str, str]) -> bool:
    return not isinstance(item, str) or all(name in values for name in PLACEHOLDER.findall(item))
