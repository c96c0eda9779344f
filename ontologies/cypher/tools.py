"""Tools that run a caller's own Cypher."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from gateway.toolkit.feature import Call, Json, tool
from ontologies.changes.writer import Draft, Writer
from ontologies.cypher.conformance import check_writes
from ontologies.cypher.runner import OVERRUN_SECONDS, Runner
from ontologies.cypher.screen import screen
from ontologies.cypher.stamping import stamped, stamps
from ontologies.cypher.writes import Reading
from ontologies.protocol.ledger import Ledger
from ontologies.schema.registry import Registry
from ontologies.settings import GRAPH

if TYPE_CHECKING:
    from ontologies.store.results import Result

Limit = Annotated[int, Field(ge=1, le=100_000)]


@tool(roles=["agent"], read_only=True, aliases={"query": "cypher"})
async def graph_query(
    call: Call, cypher: str, params: Annotated[Json | None, "Values for $name"] = None, limit: Limit = 1000
) -> Json:
    """Reads the shared graph with openCypher, for example MATCH (c:Claim) RETURN c.text. See graph_schema."""
    statement = screen(cypher, may_write=False)
    await call.use(Registry).current()
    return _table(await call.use(Runner).read(statement, params or {}, limit))


@tool(destructive=True, aliases={"query": "cypher"})
async def graph_execute(
    call: Call, cypher: str, params: Annotated[Json | None, "Values for $name"] = None, limit: Limit = 1000
) -> Json:
    """Runs Cypher that writes. It is checked against the ontology as far as its text allows.

    It cannot be undone, so prefer graph_update.
    """
    statement = screen(cypher, may_write=True)
    reading = Reading(statement.tokens, params or {})
    writer, ledger = call.use(Writer), call.use(Ledger)
    debt = await ledger.debt(call.caller)

    async def prepare(draft: Draft) -> None:
        labels = check_writes(draft.ontology, call.caller, reading.elements)
        for label in labels:
            await call.use(Registry).prepare(label)
        draft.change.labels, draft.change.reads = [label.name for label in labels], debt.calls

    # The record comes first, so that no write goes unattributed.
    async with writer.turns.take(call.host.settings[GRAPH].timeout + OVERRUN_SECONDS):
        draft = await writer.commit(call, "execute", prepare)
        text = stamped(statement.text, reading, list(map(draft.ontology.label, draft.change.labels)))
        values = (params or {}) | stamps(draft.change)
        result = await call.use(Runner).write(text, values, limit)
    if result.statistics:
        await ledger.settle(call.caller, debt)
    return _table(result) | {"change_id": draft.change.id, "statistics": result.statistics}


def _table(result: "Result") -> Json:
    rows = [dict(zip(result.columns, row, strict=True)) for row in result.rows]
    return {"columns": result.columns, "rows": rows, "truncated": result.truncated}
