"""Failures as HTTP statuses and problem details (RFC 9457)."""

import math
from collections.abc import Mapping
from http import HTTPStatus

from redis import RedisError
from starlette.responses import Response

from gateway.calls.reply import PROBLEM_KEY
from gateway.errors import Unauthenticated
from gateway.http.identity import challenge
from gateway.toolkit.feature import Host, Json, Reply, ToolError
from gateway.wire.json import decode, encode

MEDIA_TYPE = "application/problem+json"
INVALID_PARAMS = -32602
_STATUS = {
    "invalid": 400,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "limit": 413,
    "failed": 500,
    "unavailable": 503,
    "timeout": 504,
}


class UnsupportedMediaType(ToolError):
    pass


def problem(host: Host, status: int, members: Json, headers: Mapping[str, str] | None = None) -> Response:
    standard = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    body = host.masker.json(encode(standard | members | standard))
    return Response(body, status, headers, MEDIA_TYPE)


def of_error(host: Host, error: ToolError | RedisError, *, from_backend: bool = False) -> Response:
    if isinstance(error, RedisError):
        error = ToolError("The state store did not answer. Try again shortly.", "unavailable")
    status, headers = _STATUS[error.kind], {}
    if (wait := error.details.get("retry_after")) is not None:
        headers["Retry-After"] = str(math.ceil(wait))
        status = 429 if error.kind == "limit" else status
    if isinstance(error, Unauthenticated):
        status, headers["WWW-Authenticate"] = 401, challenge(host, error)
    elif isinstance(error, UnsupportedMediaType):
        status = 415
    elif from_backend and status == 500:
        status = 502
    return problem(host, status, {**error.details, "detail": str(error), "kind": error.kind}, headers)


def of_reply(host: Host, reply: Reply, *, from_backend: bool) -> Response:
    if reply.problem:
        # The body has the details even after masking, which `reply.problem` loses.
        details = decode(reply.fields.get("_meta", b"{}")).get(PROBLEM_KEY, {})
        failure = ToolError(str(reply.problem), reply.problem.kind)
        failure.details = {name: value for name, value in details.items() if name != "message"}
        return of_error(host, failure, from_backend=from_backend)
    if reply.is_protocol_error:
        error = decode(reply.body)
        status, kind = (400, "invalid") if error.get("code") == INVALID_PARAMS else (502, "failed")
        return problem(host, status, {"detail": reply.text, "kind": kind, "error": error})
    return problem(host, 422, {"detail": reply.text, "kind": "failed", "result": reply.fields})
