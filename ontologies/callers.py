"""Finds the caller that an argument names."""

from gateway.toolkit.feature import Call, Caller, ToolError


def managed(call: Call, name: str | None) -> Caller:
    """The caller with that name or id, if this one may act for it; by default, itself."""
    if name is None:
        return call.caller.owner
    other = call.host.callers.named(name) or call.host.callers.get(name)
    if other is None:
        raise ToolError(
            f"There is no caller {name[:100]!r}. fracta_list names them; a revoked one goes by its id.",
            "not_found",
        )
    if not call.caller.may_manage(other):
        raise ToolError(f"{other.name} is neither you nor an agent of yours. Ask an operator.", "forbidden")
    return other
