"""Nodes and edges as callers name them."""

from typing import Annotated, Any, TypedDict

from pydantic import Field, PlainValidator, WithJsonSchema

from gateway.toolkit.feature import Model
from ontologies.schema.values import MAX_EXACT_KEY


def _key(value: object) -> str | int:
    if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_KEY:
        return int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"should be text or a whole number, not {str(value)[:60]}")
    return value


KeyValue = Annotated[str | int, PlainValidator(_key), WithJsonSchema({"type": "string"})]


class NodeName(TypedDict):
    label: str
    key: KeyValue


class NodeWrite(Model):
    label: str
    key: KeyValue | None = None
    properties: dict[str, Any] | None = None
    remove: bool | None = None


class EdgeName(Model):
    type: str
    from_: NodeName = Field(alias="from")
    to: NodeName


class EdgeWrite(EdgeName):
    properties: dict[str, Any] | None = None
    remove: bool | None = None
