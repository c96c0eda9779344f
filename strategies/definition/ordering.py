"""The order of steps. The sandbox and `strategy check` must agree on it."""

from collections.abc import Sequence

import msgspec


class Step(msgspec.Struct, frozen=True):
    name: str
    """The method's."""
    label: str
    depends: tuple[str, ...]


def in_order(steps: Sequence[Step]) -> list[Step]:
    """Topological, ties alphabetical. A dependency may be given by label. Raises `ValueError`."""
    if not steps:
        raise ValueError("The Strategy class has no steps. Mark a method with @step.")
    names = {step.label: step.name for step in steps} | {step.name: step.name for step in steps}
    for step in steps:
        if unknown := next((name for name in step.depends if name not in names), None):
            choices = (
                ", ".join(sorted(other.name for other in steps if other is not step)) or "there are none"
            )
            raise ValueError(
                f"Step {step.name!r} needs {unknown!r}, which is no step. Name another step: {choices}."
            )
    waiting = [
        Step(step.name, step.label, tuple(dict.fromkeys(names[name] for name in step.depends)))
        for step in sorted(steps, key=lambda step: step.name)
    ]
    done: dict[str, Step] = {}
    while waiting:
        ready = next((step for step in waiting if done.keys() >= set(step.depends)), None)
        if ready is None:
            raise ValueError(f"Steps form a cycle: {_cycle(waiting)}. Remove one of these dependencies.")
        waiting.remove(ready)
        done[ready.name] = ready
    return list(done.values())


def _cycle(stuck: list[Step]) -> str:
    depends = {step.name: step.depends for step in stuck}
    path = [stuck[0].name]
    while path.count(path[-1]) == 1:
        path.append(next(name for name in depends[path[-1]] if name in depends))
    return " -> ".join(path[path.index(path[-1]) :])
