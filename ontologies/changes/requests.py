"""Nodes and edges as callers name them."""

from typing import Annotated, Any, TypedDict

from pydantic import Field, StrictInt, StrictStr, WithJsonSchema

from gateway.toolkit.feature import Model

KeyValue = Annotated[StrictStr | StrictInt, WithJsonSchema({"type": "string"})]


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
