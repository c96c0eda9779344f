"""Adds the gateway's stamps to a caller's Cypher, after whatever the caller sets."""

from ontologies.changes.records import HISTORY, MAX_HISTORY, STAMPS, Change
from ontologies.cypher.writes import Reading
from ontologies.store.literals import quoted

_LEAD = {"SET": ",", "MERGE": " ON CREATE SET", "CREATE": " SET", "REMOVE": " SET"}


def stamped(text: str, reading: Reading) -> str:
    """The statement then needs the parameters of `stamps`."""
    insertions = dict(reading.unnamed)
    for clause in reading.clauses:
        insertions[clause.end] = f"{_LEAD[clause.keyword]} {', '.join(map(_stamp, clause.variables))} "
    for position in sorted(insertions, reverse=True):
        text = text[:position] + insertions[position] + text[position:]
    return text


def stamps(change: Change) -> dict[str, object]:
    return {"_stamps": change.stamps, "_sequence": change.sequence}


def _stamp(variable: str) -> str:
    element = quoted(variable)
    earlier = f"[_n IN coalesce({element}.{HISTORY}, []) WHERE _n <> $_sequence][{1 - MAX_HISTORY}..]"
    # One by one, since FalkorDB may let an earlier assignment win over a later `+=`.
    values = {name: f"$_stamps.{name}" for name in STAMPS} | {HISTORY: f"{earlier} + [$_sequence]"}
    return ", ".join(f"{element}.{name} = {value}" for name, value in values.items())
