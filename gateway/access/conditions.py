"""CEL conditions, compiled once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

type Condition = Callable[[dict[str, Any]], object]


@lru_cache(maxsize=4096)
def compile_condition(expression: str) -> Condition:
    import cel  # Slow to import, and most projects have no conditions.

    try:
        program = cel.compile(expression)
    except ValueError as error:
        raise ValueError(f"is not valid CEL: {' '.join(str(error).split())[:300]}") from None
    condition: Condition = program.execute
    return condition
