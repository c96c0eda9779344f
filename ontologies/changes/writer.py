"""Commits changes, one at a time across all replicas."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from redis import ConnectionError as StoreGone
from redis import ResponseError

from gateway.toolkit.feature import Call, Json, ToolError, new_id
from ontologies.changes import statements
from ontologies.changes.planning import Plan, plan_batch
from ontologies.changes.reader import MAX_ROWS, Reader
from ontologies.changes.records import Change, Ref, States, as_text, ends, is_node, pack
from ontologies.changes.requests import EdgeWrite, NodeWrite
from ontologies.changes.validation import Batch, validate
from ontologies.schema.ontology import Ontology
from ontologies.schema.registry import Registry
from ontologies.store.graph import Graph, Turns
from ontologies.store.literals import with_parameters

MAX_BATCH = 20_000
MAX_ATTEMPTS = 100
BACKOFF_SECONDS = 0.002
SMALL = 100
"""A batch beyond this size is worked out off the event loop."""


@dataclass
class Draft:
    """One attempt at a change, on the graph as it stands after the change before."""

    ontology: Ontology
    change: Change
    plan: Plan = field(default_factory=Plan)
    undoes: list[int] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.plan.entries or self.undoes or self.change.kind == "execute")

    def statement(self) -> str:
        entries = self.plan.entries
        self.change.packed, self.change.size = pack(entries), len(entries)
        self.change.labels = sorted({*self.change.labels, *(e.ref[0] for e in entries if is_node(e.ref))})
        return with_parameters(*statements.commit(self.ontology, self.plan, self.change, self.undoes))


class Writer:
    def __init__(self, graph: Graph, registry: Registry, turns: Turns) -> None:
        self._graph, self._registry, self._reader = graph, registry, Reader(graph)
        self.turns = turns
        self.watchers: list[Callable[[], None]] = []
        """Told of each change that this replica commits."""

    async def update(
        self,
        call: Call,
        nodes: Sequence[NodeWrite],
        edges: Sequence[EdgeWrite],
        evidence: Sequence[str],
        reads: Sequence[str],
    ) -> Json:
        if (size := len(nodes) + len(edges)) > MAX_BATCH:
            raise ToolError(
                f"A batch holds at most {MAX_BATCH:,} nodes and edges, not {size:,}. Split it.", "limit"
            )

        async def prepare(draft: Draft) -> None:
            draft.change.evidence, draft.change.reads = list(evidence), list(reads)
            batch = await _compute(size, validate, draft.ontology, call.caller, nodes, edges)
            current = await self._read(batch)
            draft.plan = await _compute(size, plan_batch, batch, current, draft.change)

        async with self.turns.take():
            draft = await self.commit(call, "update", prepare)
        return {"change_id": None if draft.is_empty else draft.change.id, **draft.plan.counts()}

    async def commit(
        self,
        call: Call,
        kind: Literal["update", "undo", "execute"],
        prepare: Callable[[Draft], Awaitable[None]],
    ) -> Draft:
        """Has `prepare` fill a draft, and again if another writer got in first. The caller holds the turn."""
        crashes = 0
        for attempt in range(MAX_ATTEMPTS):
            await asyncio.sleep(random.uniform(0, attempt * BACKOFF_SECONDS))
            ontology, last = await self._registry.head()
            draft = Draft(ontology, _change(call, kind, last + 1))
            try:
                await prepare(draft)
                if draft.is_empty or await self._send(draft):
                    return draft
            except StoreGone:
                await self._graph.reachable()
                if await self._reader.change(draft.change.id):
                    return draft
                # A second time, the change itself may be what the store dies of.
                if (crashes := crashes + 1) > 1:
                    break
        raise ToolError(
            "The graph store could not take the change. Nothing was written; try again.", "unavailable"
        )

    async def _send(self, draft: Draft) -> bool:
        """False if another writer has taken the change's number."""
        statement = await _compute(len(draft.plan.entries), draft.statement)
        try:
            await self._graph.send(statement, writes=True)
        except ResponseError as error:
            if "constraint violation" not in str(error):
                raise ToolError(f"Nothing was written: {error}. Send a smaller batch.", "failed") from None
            if await self._reader.changes([draft.change.sequence], entries=False):
                return False
            label = draft.ontology.label(str(error).split()[-1])
            message = f"Nothing was written: two nodes would share a unique property. Valid shape: {label.outline()}."
            raise ToolError(message, "conflict") from None
        for watcher in self.watchers:
            watcher()
        return True

    async def _read(self, batch: Batch) -> States:
        ontology = batch.ontology
        edges = [ref for ref in batch.writes if not is_node(ref)]
        nodes = list(filter(is_node, batch.writes))
        for label in {ref[0] for ref in nodes}:
            await self._registry.prepare(ontology.label(label))
        current = await self._reader.states(ontology, nodes)
        new = set(nodes).difference(current)
        current = (
            await self._reader.joinable(ontology, (ref for ref in edges if new.isdisjoint(ends(ref))))
            | current
        )
        unsure = {end for ref in edges for end in ends(ref)}.difference(new, current)
        current |= {ref: {} for ref in await self._reader.values(ontology, unsure, "true")}
        for ref in nodes:
            if batch.writes[ref] is None and ref in current:
                current |= await self._attached(ontology, ref)
        return current

    async def _attached(self, ontology: Ontology, node: Ref) -> States:
        edges: States = {}
        for outgoing in (True, False):
            edges |= await self._reader.edges_of(ontology, node, MAX_ROWS, outgoing=outgoing)
        if len(edges) >= MAX_ROWS:
            raise ToolError(
                f"{as_text(node)} has over {MAX_ROWS:,} edges. Remove them in batches first.", "limit"
            )
        return edges


def _change(call: Call, kind: Literal["update", "undo", "execute"], sequence: int) -> Change:
    return Change(
        id=new_id("change"),
        sequence=sequence,
        kind=kind,
        time=round(time.time(), 5),  # The store gives back 15 digits.
        caller=call.caller.owner.name,
        lineage=[member.id for member in call.caller.lineage],
        call_id=call.id,
        run_id=call.caller.run_id,
    )


async def _compute[T](size: int, work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments) if size <= SMALL else await asyncio.to_thread(work, *arguments)
