"""What the gateway and a staging worker say to each other. A frame is two lengths, a message and a body."""

import struct
from typing import Any

import msgspec

from strategies.staging.table import Plan

LENGTHS = struct.Struct("!IQ")


class Request(msgspec.Struct, tag=True):
    table: int
    """Several tables share a worker."""


class Open(Request):
    plan: Plan


class Read(Request):
    """Decodes the reply in the body, answers with a `PageReport`, and holds the rows."""

    page: int


class Keep(Request):
    """Adds the held rows to the table, and answers with how many there were."""

    at_most: int
    overlaps: bool = False
    """Rows that the last page kept had too are on the edge of two time windows, and count once."""


class Give(Request):
    """Adds the JSON rows in the body."""

    names: list[str] | None


class Shorten(Request):
    """Answers with a sample of the JSON value in the body."""


class Finish(Request):
    """Answers with the `Staged` table."""


class Close(Request):
    pass


class Answer(msgspec.Struct):
    value: Any = None
    problem: str | None = None
    kind: str = "invalid"


type AnyRequest = Open | Read | Keep | Give | Shorten | Finish | Close


def frame_head(message: msgspec.Struct, body_length: int = 0) -> bytes:
    data = msgspec.json.encode(message)
    return LENGTHS.pack(len(data), body_length) + data
