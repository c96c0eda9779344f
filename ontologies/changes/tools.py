"""Tools that write facts and take them back."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from pydantic import WithJsonSchema

from gateway.toolkit.feature import Call, Json, ToolError, tool
from gateway.toolkit.files import parse_duration
from ontologies.callers import managed
from ontologies.changes.reader import Reader
from ontologies.changes.records import Change
from ontologies.changes.requests import EdgeWrite, NodeWrite
from ontologies.changes.undo import undo
from ontologies.changes.writer import Writer
from ontologies.protocol.ledger import Ledger
from ontologies.schema.registry import Registry

MAX_EVIDENCE = 200

_EVIDENCE = re.compile(r"(?:call|run)_[0-9A-Za-z]{1,64}")


@tool(roles=["agent"], destructive=True)
async def graph_update(
    call: Call,
    nodes: list[NodeWrite] | None = None,
    edges: list[EdgeWrite] | None = None,
    evidence: Annotated[list[str] | None, "The call or run ids that show it"] = None,
) -> Json:
    """Records facts in the shared graph: creates or updates nodes and edges, all or none.

    See graph_schema for labels and properties. `key` is the value of the label's unique property.
    """
    if not (nodes or edges):
        raise ToolError(
            "There is nothing to write. Give `nodes` or `edges`; use graph_remember for 'nothing found'."
        )
    return await record(call, nodes or (), edges or (), evidence or ())


@tool(roles=["agent"], destructive=True)
async def graph_undo(
    call: Call,
    change_id: str | None = None,
    caller: Annotated[str | None, "You, by default, or an agent that you spawned"] = None,
    since: Annotated[str | float | None, WithJsonSchema({"type": "string"}), "An ISO time"] = None,
) -> Json:
    """Reverts one graph change, or all of a caller's since a time. Keeps and lists what others wrote later."""
    if (change_id is None) == (since is None) or (change_id and caller):
        raise ToolError("Give either `change_id`, or `since` (a time) with an optional `caller`.")
    await call.use(Registry).current()
    if since is None:
        return await undo(call, [await _undoable(call, change_id or "")])
    whose = managed(call, caller)
    return await undo(call, await call.use(Reader).standing(whose.id, _moment(since)))


async def record(
    call: Call, nodes: Sequence[NodeWrite], edges: Sequence[EdgeWrite], evidence: Sequence[str]
) -> Json:
    """Writes a batch, which settles what the caller owes the graph."""
    if len(evidence) > MAX_EVIDENCE:
        raise ToolError(
            f"`evidence` holds at most {MAX_EVIDENCE} ids. Cite the run, or the main calls.", "limit"
        )
    if odd := [cited for cited in evidence if not _EVIDENCE.fullmatch(cited)]:
        raise ToolError(
            f"`evidence` holds ids such as call_… or run_…, not {odd[0][:80]!r}. graph_checkpoint lists your "
            "recent calls; without `evidence`, the gateway attaches those."
        )
    ledger = call.use(Ledger)
    debt = await ledger.debt(call.caller)
    result = await call.use(Writer).update(call, nodes, edges, evidence, debt.calls)
    await ledger.settle(call.caller, debt)
    return result


async def _undoable(call: Call, change_id: str) -> Change:
    change = await call.use(Reader).change(change_id)
    if change is None:
        raise ToolError(
            f"There is no change {change_id[:80]!r}. Give the id that graph_update returned.", "not_found"
        )
    if not call.caller.is_operator and call.caller.owner.id not in change.lineage:
        raise ToolError(f"That change is {change.caller}'s. Ask them or an operator to undo it.", "forbidden")
    if change.undone_by:
        raise ToolError(f"That change was already undone, by {change.undone_by}.", "conflict")
    if change.kind != "update":
        raise ToolError(
            f"A graph_{change.kind} cannot be undone. Write the earlier values with graph_update."
        )
    return change


def _moment(since: str | float) -> float:
    """An ISO time (UTC unless it says otherwise), seconds since 1970, or a time ago such as `10m`."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(since))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    with suppress(ValueError):
        seconds = parse_duration(since)
        return time.time() - seconds if str(since)[-1].isalpha() else seconds
    raise ToolError(
        f"`since` should be a time such as 2024-05-01T12:00:00Z, or 10m, not {str(since)[:60]!r}."
    )
