"""Which strategy may run which."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from gateway.toolkit.files import ToolError
from strategies.definition.contract import Contract

MAX_DEPTH = 8


def check_composition(chain: Sequence[Contract], name: str) -> None:
    """`chain` holds the contracts of the runs that lead to this one, outermost first."""
    if not chain:
        return
    names = [contract.name for contract in chain]
    path = " -> ".join([*names, name])
    if name in names:
        raise ToolError(f"Strategies form a cycle: {path}. Remove one of these calls.")
    if len(chain) >= MAX_DEPTH:
        raise ToolError(f"Strategies nest past the depth limit of {MAX_DEPTH}: {path}. Flatten them.")
    declared = chain[-1].requires.strategies
    if declared is not None and not any(fnmatchcase(name, each.partition("@")[0]) for each in declared):
        message = f"The contract of {names[-1]!r} does not allow {name!r}. Add it to `requires.strategies`."
        raise ToolError(message, "forbidden")
