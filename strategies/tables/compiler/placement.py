"""Decides, over a whole exploration, which occurrences of a value are the parameter."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gateway.toolkit.files import ToolError
from strategies.tables.compiler.parameters import Parameter, Site, readings

type Finder = Callable[[str, Any], Iterable[Site]]
"""The sites of a named value in one query or call."""


def place(parameters: Sequence[Parameter], finders: Mapping[str, Finder], where: str) -> dict[str, list[Any]]:
    """The sites of all parameters, by finder. A match that may be chance counts only where there is no other."""
    placed: dict[str, list[Any]] = {label: [] for label in finders}
    for parameter in parameters:
        found = [
            (
                value,
                [(label, site) for label, find in finders.items() for site in find(parameter.name, value)],
            )
            for value in readings(parameter.value)
        ]
        sure = [(value, [(label, site) for label, site in sites if site.sure]) for value, sites in found]
        parameter.value, chosen = next(
            (each for each in [*sure, *reversed(found)] if each[1]), (parameter.value, [])
        )
        if not chosen:
            raise ToolError(
                f"The value {parameter.value!r} of {parameter.name!r} is not in {where}. "
                "Give it exactly as you wrote it there, or leave the parameter out."
            )
        for label, site in chosen:
            placed[label].append(site)
            parameter.places.append(label)
            parameter.subject = parameter.subject or site.subject
    return placed
