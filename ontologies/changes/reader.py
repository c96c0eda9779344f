"""Reads elements by their keys, and changes from the journal."""

from collections.abc import AsyncIterator, Iterable
from itertools import batched
from typing import Any

import msgspec

from ontologies.changes.records import HISTORY, Change, Ref, State, States, ends
from ontologies.changes.statements import by_kind, keys_of, match, match_ends, node_pattern
from ontologies.schema.ontology import Ontology
from ontologies.schema.shapes import Label
from ontologies.store.graph import Graph
from ontologies.store.literals import Rows, quoted

MAX_ROWS = 20_000
"""Well below the number at which the store cuts a result short in silence."""

_SUMMARY = ", ".join(f".{name}" for name in Change.__struct_encode_fields__ if name != "_entries")


class Reader:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    async def states(self, ontology: Ontology, refs: Iterable[Ref]) -> States:
        """Those that exist."""
        return await self.values(ontology, refs, "properties(x)")

    async def values(self, ontology: Ontology, refs: Iterable[Ref], expression: str) -> dict[Ref, Any]:
        """The value of `expression` for each element `x` that exists."""
        found: dict[Ref, Any] = {}
        for kind, group in by_kind(refs).items():
            statement = f"UNWIND $rows AS r {match(ontology, kind)} RETURN r[-1], {expression}"
            for page in batched(group, MAX_ROWS):
                rows = Rows((*keys_of(ref), number) for number, ref in enumerate(page))
                found |= {
                    page[number]: value for number, value in await self._graph.read(statement, rows=rows)
                }
        return found

    async def joinable(self, ontology: Ontology, edges: Iterable[Ref]) -> States:
        """The edges that exist, and with empty states their ends, where one pass shows that all those exist."""
        found: States = {}
        for kind, group in by_kind(edges).items():
            statement = (
                f"UNWIND $rows AS r {match_ends(ontology, kind)} WITH r, a, b "
                f"OPTIONAL MATCH (a)-[x:{quoted(kind[0])}]->(b) "
                "RETURN count(DISTINCT r[2]), collect(CASE WHEN x IS NOT NULL THEN [r[2], properties(x)] END)"
            )
            rows = Rows((ref[2], ref[4], number) for number, ref in enumerate(group))
            ((joined, existing),) = await self._graph.read(statement, rows=rows)
            found |= {group[number]: state for number, state in existing}
            if joined == len(group):
                found |= {end: {} for ref in group for end in ends(ref)}
        return found

    async def edges_of(
        self, ontology: Ontology, node: Ref, limit: int, *, outgoing: bool, only: str = ""
    ) -> dict[Ref, State]:
        """The edges on one side of a node, to nodes that an ontology knows. `only` is such as `:A|B`."""
        arrow = f"-[e{only}]->" if outgoing else f"<-[e{only}]-"
        rows = await self._graph.read(
            f"MATCH {node_pattern(ontology, 'n', node[0], '$key')} WITH n MATCH (n){arrow}(m) "
            f"WITH e, m LIMIT {limit} RETURN type(e), properties(e), labels(m), {ontology.key_expression('m')}",
            key=node[1],
        )
        edges = {}
        for kind, state, labels, keys in rows:
            if other := ontology.identify(labels, keys):
                edges[(kind, *node, *other) if outgoing else (kind, *other, *node)] = state
        return edges

    async def written_since(self, label: Label, sequence: int) -> AsyncIterator[list[Ref]]:
        """The nodes of a label that this change or a later one wrote, a page at a time."""
        after = -1
        statement = (
            f"MATCH (n:{quoted(label.name)}) WHERE id(n) > $after AND last(n.{HISTORY}) >= $sequence "
            f"RETURN id(n), n.{quoted(label.key)} LIMIT {MAX_ROWS}"
        )
        while rows := await self._graph.read(statement, after=after, sequence=sequence):
            yield [(label.name, key) for _, key in rows if isinstance(key, str | int)]
            after = rows[-1][0]

    async def change(self, change_id: str) -> Change | None:
        rows = await self._graph.read("MATCH (c:_Change {id: $id}) RETURN properties(c)", id=change_id[:100])
        return msgspec.convert(rows[0][0], Change) if rows else None

    async def changes(self, numbers: Iterable[int], *, entries: bool = True) -> dict[int, Change]:
        fields = "properties(c)" if entries else f"c {{{_SUMMARY}}}"
        statement = f"UNWIND $numbers AS n MATCH (c:_Change {{sequence: n}}) RETURN {fields}"
        found = {}
        for page in batched(set(numbers), 50 if entries else MAX_ROWS):
            for (row,) in await self._graph.read(statement, numbers=Rows(page)):
                found[row["sequence"]] = msgspec.convert(row, Change)
        return found

    async def standing(self, caller_id: str, since: float) -> list[Change]:
        """A caller's and its descendants' changes that are not undone, newest first, without their entries."""
        rows = await self._graph.read(
            "MATCH (c:_Change) WHERE c.time >= $since AND $caller IN c.lineage AND c.undone_by IS NULL "
            "AND c.kind <> 'undo' RETURN collect(c.sequence)",
            since=since,
            caller=caller_id,
        )
        found = await self.changes(rows[0][0], entries=False)
        return [found[number] for number in sorted(found, reverse=True)]

    async def labels_written(self, caller_id: str) -> set[str]:
        rows = await self._graph.read(
            "MATCH (c:_Change) WHERE $caller IN c.lineage UNWIND c.labels AS label RETURN DISTINCT label",
            caller=caller_id,
        )
        return {label for (label,) in rows}
