"""Gathers what a reversal needs to know, and commits it."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence

from gateway.toolkit.feature import Call, Json
from ontologies.changes.planning import COUNTS
from ontologies.changes.reader import Reader
from ontologies.changes.records import HISTORY, Change, Ref, States, ends, is_node
from ontologies.changes.reversal import Reversal
from ontologies.changes.writer import MAX_BATCH, Draft, Writer

MAX_CONFLICTS_SHOWN = 200


async def undo(call: Call, changes: Sequence[Change]) -> Json:
    """Reverts `changes`, which come newest first, in as few atomic steps as their size allows."""
    writer, reader = call.use(Writer), call.use(Reader)
    undone: list[str] = []
    conflicts: list[Json] = []
    tally: Counter[str] = Counter()
    for group in _groups([change for change in changes if change.kind == "update"]):
        step = _Step(reader, group)
        async with writer.turns.take():
            draft = await writer.commit(call, "undo", step.prepare)
        undone += [change.id for change in group if change.sequence in draft.undoes]
        conflicts += step.conflicts
        tally += draft.plan.tally
    result: Json = {"undone": undone, **{name: tally[name] for name in COUNTS}}
    if raw := [change.id for change in changes if change.kind == "execute"]:
        result["not_undone"] = {"changes": raw, "reason": "graph_execute keeps no before-images."}
    shown = conflicts[:MAX_CONFLICTS_SHOWN]
    return result | {"conflicts": shown, "truncated": len(shown) < len(conflicts)}


class _Step:
    def __init__(self, reader: Reader, changes: list[Change]) -> None:
        self._reader, self._numbers = reader, [change.sequence for change in changes]
        self.conflicts: list[Json] = []

    async def prepare(self, draft: Draft) -> None:
        reader, ontology = self._reader, draft.ontology
        targets = [
            change for change in (await reader.changes(self._numbers)).values() if not change.undone_by
        ]
        refs = {ref for change in targets for ref in change.entries}
        neighbours = {end for ref in refs if not is_node(ref) for end in ends(ref)} - refs
        current = await reader.states(ontology, refs | neighbours)
        leftovers = await self._leftovers(current, neighbours)
        removed = [
            entry.before for change in targets for entry in change.entries.values() if entry.after is None
        ]
        states = [*map(current.get, refs | leftovers), *removed]
        history = {number for state in states if state for number in state.get(HISTORY, ())}
        journal = await reader.changes(history.difference(change.sequence for change in targets))
        degrees = await reader.values(
            ontology, filter(is_node, refs | leftovers), "indegree(x) + outdegree(x)"
        )
        reversal = Reversal(ontology, targets, journal)
        draft.plan = await asyncio.to_thread(reversal.plan, current, degrees, leftovers)
        draft.undoes, self.conflicts = [change.sequence for change in targets], reversal.conflicts

    async def _leftovers(self, current: States, nodes: set[Ref]) -> set[Ref]:
        """An undo drops itself from the end of a history, unless the node stays only for its edges."""
        newest = {
            ref: state[HISTORY][-1] for ref in nodes if (state := current.get(ref)) and state.get(HISTORY)
        }
        changes = await self._reader.changes(newest.values(), entries=False)
        return {ref for ref, number in newest.items() if number in changes and changes[number].undone_by}


def _groups(changes: list[Change]) -> Iterator[list[Change]]:
    group: list[Change] = []
    size = 0
    for change in changes:
        if group and size + change.size > MAX_BATCH:
            yield group
            group, size = [], 0
        group.append(change)
        size += change.size
    if group:
        yield group
