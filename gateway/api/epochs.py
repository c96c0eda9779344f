"""Epochs as a resource. Each operation is one call of an epoch tool, under that tool's policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.api.calling import call_tool, endpoint, json_response, read_arguments, result_of
from gateway.toolkit.feature import Call, Caller, Json, Reply, ToolError
from gateway.wire.json import encode

EPOCHS = "/api/v1/epochs"
ONE = EPOCHS + "/{epoch}"


def _created(call: Call, reply: Reply) -> Response:
    response = result_of(call, reply)
    response.status_code = 201
    response.headers["Location"] = f"{EPOCHS}/{reply.structured['id']}"
    return response


def _result(_: Call, reply: Reply) -> Response:
    epoch = reply.structured
    if epoch.get("result") is None:
        raise ToolError(
            f"The epoch is {epoch['status']}, and has no result yet. Ask again when it ends.", "conflict"
        )
    return json_response(encode(epoch["result"]))


def _deleted(_call: Call, _reply: Reply) -> Response:
    return Response(status_code=204)


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str
    summary: str
    tool: str
    fixed: Mapping[str, str] = field(default_factory=dict)
    query: tuple[str, ...] = ()
    """The tool's arguments that the query string may give."""
    has_body: bool = False
    status: int = 200
    present: Callable[[Call, Reply], Response] = result_of


def _control(action: str, summary: str) -> Operation:
    return Operation(action, "POST", f"{ONE}/{action}", summary, "epoch_control", {"action": action})


OPERATIONS = (
    Operation(
        "create",
        "POST",
        EPOCHS,
        "Create an epoch",
        "epoch_create",
        has_body=True,
        status=201,
        present=_created,
    ),
    Operation("list", "GET", EPOCHS, "List epochs", "epoch_list", query=("limit",)),
    Operation("get", "GET", ONE, "Get an epoch", "epoch_status", query=("wait",)),
    Operation("result", "GET", f"{ONE}/result", "Get its result", "epoch_status", present=_result),
    _control("start", "Run ticks until it ends"),
    _control("tick", "Run one tick"),
    _control("pause", "Pause it"),
    _control("stop", "End it"),
    Operation(
        "delete",
        "DELETE",
        ONE,
        "Delete it",
        "epoch_control",
        {"action": "delete"},
        status=204,
        present=_deleted,
    ),
)


def _route(path: str) -> Route:
    operations = {operation.method: operation for operation in OPERATIONS if operation.path == path}

    async def handle(request: Request, caller: Caller) -> Response:
        operation = operations["GET" if request.method == "HEAD" else request.method]
        arguments: Json = {
            name: request.query_params[name] for name in operation.query if name in request.query_params
        }
        if operation.has_body:
            arguments = await read_arguments(request, caller, operation.tool)
        arguments |= {**request.path_params, **operation.fixed}
        return await call_tool(request, caller, operation.tool, arguments, operation.present)

    return Route(path, endpoint(handle), methods=list(operations))


EPOCH_ROUTES = [_route(path) for path in dict.fromkeys(operation.path for operation in OPERATIONS)]
