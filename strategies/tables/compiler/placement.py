"""Decides, over a whole exploration, which occurrences of a value are the parameter."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gateway.toolkit.files import ToolError
from strategies.tables.compiler.parameters import LIMIT, Parameter, Site, is_commonplace, readings, words

type Finder = Callable[[str, Any], Iterable[Site]]
"""The sites of a named value in one query or call."""
type Placed = list[tuple[str, Site]]

_NAMES_OF_LIMITS = {"limit", "top", "first", "k"}
_NAMES_OF_COUNTS = {"min", "minimum", "least", "threshold"}


def place(parameters: Sequence[Parameter], finders: Mapping[str, Finder], where: str) -> dict[str, list[Any]]:
    """The sites of all parameters, by finder. A match that may be chance counts only where there is no other."""
    placed: dict[str, list[Any]] = {label: [] for label in finders}
    for parameter in parameters:
        parameter.value, found = _occurrences(parameter, finders)
        if not found:
            raise ToolError(
                f"The value {parameter.value!r} of {parameter.name!r} is not in {where}. "
                "Give it exactly as you wrote it there, or leave the parameter out."
            )
        chosen = _meant(parameter, [each for each in found if each[1].sure] or found)
        parameter.left_alone = list(dict.fromkeys(each[0] for each in found if each not in chosen))
        if type(parameter.value) is int and any(site.fractional for _, site in chosen):
            parameter.value = float(parameter.value)
        for label, site in chosen:
            placed[label].append(site)
            parameter.places.append(label)
            parameter.subject = parameter.subject or site.subject
    return placed


def _occurrences(parameter: Parameter, finders: Mapping[str, Finder]) -> tuple[Any, Placed]:
    """The reading of the value that the exploration used, and all its sites."""
    found = [
        (value, [(label, site) for label, find in finders.items() for site in find(parameter.name, value)])
        for value in readings(parameter.value)
    ]
    sure = [each for each in found if any(site.sure for _, site in each[1])]
    return next((each for each in [*sure, *reversed(found)] if each[1]), (parameter.value, []))


def _meant(parameter: Parameter, sites: Placed) -> Placed:
    """A small number may be a threshold here and a LIMIT there. Only the parameter's name tells which is meant."""
    columns = list(dict.fromkeys(site.column for _, site in sites if site.column))
    if isinstance(parameter.value, str) or not is_commonplace(parameter.value) or len(columns) < 2:
        return sites
    meant = _named_by(parameter.name, columns)
    if not meant:
        raise ToolError(
            f"The value {parameter.value!r} stands at {' and at '.join(columns)}, and the name "
            f"{parameter.name!r} does not say which is meant. Name the parameter after its column (or `limit`), "
            "or explore with a value that occurs only where it is meant."
        )
    return [(label, site) for label, site in sites if site.column in ("", *meant)]


def _named_by(name: str, columns: list[str]) -> list[str]:
    own = _stems(name)
    shared = {column: own & _stems(column) for column in columns}
    if most := max(map(len, shared.values())):
        best = [_stems(column) for column in columns if len(shared[column]) == most]
        # `id` is `customer_id` in the table of customers.
        return [column for column in columns if any(_stems(column) <= stems for stems in best)]
    if own & _NAMES_OF_LIMITS and LIMIT in columns:
        return [LIMIT]
    compared = [column for column in columns if column != LIMIT]
    if len({frozenset(_stems(column)) for column in compared}) == 1:
        return compared
    counts = [column for column in compared if "count" in _stems(column)]
    return counts if own & _NAMES_OF_COUNTS and len(counts) == 1 else []


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s") or word for word in words(text)} or {text}
