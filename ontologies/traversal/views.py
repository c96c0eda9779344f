"""Nodes and edges as the reading tools show them."""

from gateway.toolkit.feature import Call, Json, ToolError
from ontologies.changes.reader import Reader
from ontologies.changes.records import HISTORY, Ref, State, as_json, as_text
from ontologies.schema.ontology import Ontology

MAX_SHOWN_TEXT = 500


def view(ref: Ref, state: State, *, whole: bool = False) -> Json:
    properties = {
        name: value if whole else _shortened(value) for name, value in state.items() if name != HISTORY
    }
    return as_json(ref) | {"properties": properties}


async def existing(call: Call, ontology: Ontology, ref: Ref) -> State:
    state = (await call.use(Reader).states(ontology, [ref])).get(ref)
    if state is None:
        raise ToolError(f"There is no {as_text(ref)}. graph_search finds keys.", "not_found")
    return state


def _shortened(value: object) -> object:
    return f"{value[:MAX_SHOWN_TEXT]}…" if isinstance(value, str) and len(value) > MAX_SHOWN_TEXT else value
