"""Leads from a fact to the calls behind it, and from a field to where its data lives."""

from typing import Annotated

from pydantic import WithJsonSchema

from gateway.toolkit.feature import Call, Json, ToolError, iso_time, tool
from ontologies.changes.reader import Reader
from ontologies.changes.records import HISTORY, Change, Ref
from ontologies.changes.requests import EdgeName, KeyValue
from ontologies.changes.validation import edge_ref, node_ref
from ontologies.schema.registry import Registry
from ontologies.store.graph import Graph
from ontologies.traversal.views import existing, view

MAX_CHANGES = 20
MAX_CALLS = 200
MAX_ORIGINS = 200

_ORIGINS = f"""
MATCH (t:MCPTool)-[:RETURNS_FIELD]->(f:MCPField) WHERE $field IN [f.name, f._key, f.semantic]
OPTIONAL MATCH (d:DataStore)-[:QUERYABLE_VIA]->(:MCPServer {{config_key: t.mcp_server}})
OPTIONAL MATCH (s:DomainSource)-[:STORED_IN]->(d)
RETURN f.name, t.name, t.mcp_server, d.uri, s.name ORDER BY t.name, f.name, d.uri, s.name LIMIT {MAX_ORIGINS + 1}
"""
_CALLS = """
SELECT id, time, caller, tool, outcome, run_id FROM audit
WHERE list_contains($ids, id) OR list_contains($ids, run_id) ORDER BY NOT list_contains($ids, id), time, id
"""


@tool(roles=["agent"], read_only=True)
async def graph_trace(
    call: Call,
    label: str | None = None,
    key: KeyValue | None = None,
    edge: Annotated[EdgeName | None, WithJsonSchema({"type": "object"}), "As in graph_update"] = None,
    field: Annotated[str | None, "A field's name or meaning"] = None,
) -> Json:
    """Shows who wrote a node or an edge, when, and the audited calls behind it.

    Given a `field`, shows the tools that return it, with their server, store and source.
    """
    ontology = await call.use(Registry).current()
    if field and not (label or key or edge):
        return await _origins(call, field)
    if edge and not (label or key or field):
        ref = edge_ref(ontology, edge)
    elif label and key is not None and not (edge or field):
        ref = node_ref(ontology, label, key)
    else:
        raise ToolError("Give one of: `label` and `key`, `edge`, or `field`.")
    state = await existing(call, ontology, ref)
    history = state.get(HISTORY, [])
    changes = await call.use(Reader).changes(history[-MAX_CHANGES:])
    newest_first = [changes[number] for number in sorted(changes, reverse=True)]
    result = view(ref, state, whole=True) | {"changes": [_change(change, ref) for change in newest_first]}
    if ref[0] == "MCPField":
        result |= await _origins(call, str(ref[1]))
    calls = await _calls(call, newest_first)
    return result | calls | {"truncated": calls.get("truncated", False) or len(history) > MAX_CHANGES}


async def _origins(call: Call, field: str) -> Json:
    rows = await call.use(Graph).read(_ORIGINS, field=field[:1000])
    names = ("field", "tool", "server", "store", "source")
    origins = [dict(zip(names, row, strict=True)) for row in rows[:MAX_ORIGINS]]
    return {"origins": origins, "truncated": len(rows) > MAX_ORIGINS}


def _change(change: Change, ref: Ref) -> Json:
    entry = change.entries.get(ref)
    return {
        "change_id": change.id,
        "caller": change.caller,
        "time": iso_time(change.time),
        "call_id": change.call_id,
        "run_id": change.run_id,
        "evidence": change.evidence,
        "reads": change.reads,
        "action": "graph_execute" if entry is None else "created" if entry.before is None else "updated",
        "wrote": list(entry.after or ()) if entry else [],
        "undone_by": change.undone_by,
    }


async def _calls(call: Call, changes: list[Change]) -> Json:
    """The gateway looks in the audit log for the caller, and shows no arguments."""
    cited = {cited for change in changes for cited in change.evidence}
    ids = cited | {
        seen for change in changes for seen in (change.call_id, change.run_id, *change.reads) if seen
    }
    if not ids:
        return {"calls": [], "unverified": []}
    try:
        query = {"sql": _CALLS, "params": {"ids": sorted(ids)}, "limit": MAX_CALLS}
        found = await call.host.invoke(call.host.system, "audit_query", **query)
    except ToolError as error:
        return {"calls": [], "unverified": sorted(cited), "note": f"The audit log was not read. {error}"}
    known = {row[column] for row in found["rows"] for column in ("id", "run_id")}
    return {"calls": found["rows"], "unverified": sorted(cited - known), "truncated": found["truncated"]}
