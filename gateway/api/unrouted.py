"""Answers what no route of the API takes."""

from collections.abc import Sequence

from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

from gateway.api.problems import problem


class Unrouted:
    """An ASGI application, since a route to a function takes only the methods that it lists."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = scope["app"].state.host
        on_path = (route for route in self._routes if route.matches(scope)[0] is Match.PARTIAL)
        if allowed := ", ".join(sorted({method for route in on_path for method in route.methods or ()})):
            detail = f"This route does not take {scope['method']}. Use one of: {allowed}."
            response = problem(host, 405, {"detail": detail, "kind": "invalid"}, {"Allow": allowed})
        else:
            detail = "There is no such route. /api/v1/openapi.json lists them."
            response = problem(host, 404, {"detail": detail, "kind": "not_found"})
        await response(scope, receive, send)
