"""Traces values in a recorded call's arguments back to the results of earlier calls."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from strategies.tables.compiler.arguments import ArgumentSite, Path, argument_sites, key_of, leaves
from strategies.tables.compiler.parameters import is_commonplace, same, words
from strategies.tables.compiler.python_text import source

SHORTEST_IN_TEXT = 4


@dataclass(frozen=True)
class Flow:
    step: int
    path: Path
    rest: Path | None = None
    """Set where it takes from every item of the list at `path`: the path within an item."""

    def value(self, result: Any) -> Any:
        found = value_at(result, self.path)
        return found if self.rest is None else [value_at(item, self.rest) for item in found]


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def subscripts(path: Path) -> str:
    return "".join(f"[{source(step)}]" for step in path)


class Origins:
    """Where each value was first seen: in a result, or typed by the caller, whom a result may only echo."""

    def __init__(self) -> None:
        self._results: list[Any] = []
        self._found: dict[Any, list[Flow]] = {}
        self._typed: set[Any] = set()

    def add(self, arguments: Sequence[dict[str, Any]], result: Any) -> None:
        given = [value for each in arguments for _, value in leaves(each) if _is_scalar(value)]
        self._typed |= {value for value in given if value not in self._found and not is_commonplace(value)}
        echoes = self._typed | {value for value in given if value in self._found}
        fresh: dict[Any, list[Flow]] = {}
        for path, value in [((), result), *leaves(result)]:
            if _is_scalar(value) and value not in echoes:
                fresh.setdefault(value, []).append(Flow(len(self._results), path))
        self._results.append(result)
        # The newest result that has a value is the likeliest source of it.
        self._found |= {value: flows + self._found.get(value, []) for value, flows in fresh.items()}

    def trace(self, tool: str, arguments: dict[str, Any]) -> Iterator[tuple[Flow, ArgumentSite]]:
        for path, value in leaves(arguments):
            if flow := self._origin(key_of(path), value):
                yield flow, ArgumentSite("", 0, 0, True, path=path)
            elif isinstance(value, str):
                yield from self._within(tool, path, value)

    def mentioned_in(self, value: Any) -> int | None:
        """An earlier step whose result is prose that holds the value, from which code cannot pick it."""
        if not isinstance(value, str) or len(value) < SHORTEST_IN_TEXT or value in self._typed:
            return None
        return next(
            (step for step, text in enumerate(self._results) if isinstance(text, str) and value in text), None
        )

    def _origin(self, key: str, value: Any) -> Flow | None:
        if isinstance(value, list | dict):
            return self._whole(value) if value else None
        flows = self._found.get(value, []) if _is_scalar(value) else []
        related = [flow for flow in flows if _related(key, key_of(flow.path))]
        choices = related or ([] if is_commonplace(value) else flows)
        return choices[0] if choices else None

    def _whole(self, value: list[Any] | dict[str, Any]) -> Flow | None:
        """A list or object that was passed on as it came, or one field of every item of a list."""
        inner = next(((path, leaf) for path, leaf in leaves(value) if _is_scalar(leaf)), None)
        if inner is None or (len(value) == 1 and is_commonplace(inner[1])):
            return None
        for start in self._found.get(inner[1], [])[:100]:
            lists = [at for at, step in enumerate(start.path) if step == 0] if isinstance(value, list) else []
            columns = [Flow(start.step, start.path[:at], start.path[at + 1 :]) for at in lists]
            for flow in [Flow(start.step, start.path[: -len(inner[0])]), *columns]:
                try:
                    if same(flow.value(self._results[flow.step]), value):
                        return flow
                except (LookupError, TypeError):
                    continue
        return None

    def _within(self, tool: str, path: Path, text: str) -> Iterator[tuple[Flow, ArgumentSite]]:
        numbers = set(re.findall(r"\d+", text))
        for value, flows in self._found.items():
            is_text = (
                isinstance(value, str)
                and len(value) >= SHORTEST_IN_TEXT
                and value.replace("'", "") in text.replace("'", "")
            )
            if not is_text and str(value) not in numbers:
                continue
            for site in argument_sites(tool, {"": text}, "value", value):
                keyed = [
                    flow
                    for flow in flows
                    if _related(site.subject.removesuffix(" to look for"), key_of(flow.path))
                ]
                # A plain word in a sentence is no sign of a flow. One in quotes is.
                distinctive = not is_commonplace(value) and (
                    not str(value).isalpha() or "|" in str(site.template)
                )
                if site.sure and site.template and (keyed or distinctive):
                    yield (
                        (keyed or flows)[0],
                        ArgumentSite("", site.start, site.end, True, "", path, site.template),
                    )


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool) and value != ""


def _related(argument: str, field: str) -> bool:
    """`user_id` and `id` name the same thing, and `limit` and `count` do not."""
    ours, theirs = words(argument), words(field)
    paging = ours in (["limit"], ["offset"], ["page"], ["size"])
    return bool(ours and theirs) and ours[-1].rstrip("s") == theirs[-1].rstrip("s") and not paging
