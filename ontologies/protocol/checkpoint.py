"""Tells a caller what it still owes the graph."""

import re
from typing import Annotated

from gateway.toolkit.feature import Call, Caller, Json, ToolError, tool
from ontologies.callers import managed
from ontologies.changes.reader import Reader
from ontologies.cypher.runner import Runner
from ontologies.cypher.screen import screen
from ontologies.protocol.ledger import REMEDY, Debt, Ledger
from ontologies.schema.definitions import Rule
from ontologies.schema.registry import Registry

MAX_GAPS_PER_RULE = 20


@tool(roles=["agent"], read_only=True)
async def graph_checkpoint(
    call: Call, caller: Annotated[str | None, "You, by default, or an agent that you spawned"] = None
) -> Json:
    """Lists what the graph still lacks: backend reads that you have not recorded, and gaps by its own rules.

    Call it before you finish, and close the gaps that are `blocking`.
    """
    whose, ledger = managed(call, caller), call.use(Ledger)
    ontology, debt = await call.use(Registry).current(), await ledger.debt(whose)
    gaps = [_unrecorded(debt, is_overdue=ledger.is_overdue(whose, debt))] if debt.reads else []
    written = await call.use(Reader).labels_written(whose.id)
    truncated = False
    for family, rule in ontology.rules():
        found = await _gaps(call, whose, rule, written)
        gaps += [gap | {"ontology": family} for gap in found[:MAX_GAPS_PER_RULE]]
        truncated |= len(found) > MAX_GAPS_PER_RULE
    return {
        "ok": not debt.reads and not any(gap["severity"] == "error" for gap in gaps),
        "blocking": sum(gap["blocking"] for gap in gaps),
        "unrecorded": {"reads": debt.reads, "calls": debt.calls},
        "gaps": gaps,
        "truncated": truncated,
    }


def _unrecorded(debt: Debt, *, is_overdue: bool) -> Json:
    return {
        "rule": "unrecorded_reads",
        "severity": "error" if is_overdue else "warning",
        "description": f"Backend data was read ({debt.reads} times) and nothing has been recorded since.",
        "suggested_action": REMEDY,
        "blocking": is_overdue,
    }


async def _gaps(call: Call, whose: Caller, rule: Rule, written: set[str]) -> list[Json]:
    statement, template = screen(rule.query, may_write=False), rule.gap_template
    try:
        result = await call.use(Runner).read(statement, {"caller": whose.name}, MAX_GAPS_PER_RULE + 1)
    except ToolError as error:
        if error.kind == "unavailable":
            raise
        broken = {
            "description": f"The rule could not be checked. {error}",
            "suggested_action": "Tell an operator.",
        }
        return [{"rule": rule.name, "severity": "warning", **broken, "blocking": False}]
    # Nobody is held back by gaps in a part of the graph that it never wrote.
    blocking = rule.severity == "error" and not written.isdisjoint(statement.words)
    return [
        {
            "rule": rule.name,
            "type": template.type or rule.name,
            "severity": rule.severity,
            "description": _filled(template.description, row) or f"{rule.description or rule.name}: {row}",
            "suggested_action": _filled(template.suggested_action, row),
            "blocking": blocking,
        }
        for row in (dict(zip(result.columns, values, strict=True)) for values in result.rows)
    ]


def _filled(template: str, row: Json) -> str:
    return re.sub(r"\{([^{}]+)\}", lambda found: str(row.get(found[1], found[0]))[:300], template)
