"""What a merge may have to pass first: a declared command, or a strategy that gets the diff as a table."""

import asyncio
import json

from gateway.toolkit.feature import Call, Json, ToolError
from gateway.toolkit.files import suggestion
from swarm_tools.agents.changes import COLUMNS, TYPES, Row
from swarm_tools.agents.settings import AGENTS, COMMANDS

DEFAULT_COMMAND = "check"
TABLE = "diff"
ROWS_AT_ONCE = 20_000
MAX_SHOWN = 2_000


async def required_checks(call: Call, asked: str | bool) -> list[str]:
    """The one in the settings, which nobody can skip, and the one asked for."""
    settings = call.host.settings
    standing = settings[AGENTS].check
    if asked is True and not standing and DEFAULT_COMMAND not in settings[COMMANDS]:
        raise ToolError(
            "No check is set. Name one, or set `agents.check` to a strategy or an entry of `commands`."
        )
    chosen = (standing or DEFAULT_COMMAND) if asked is True else asked
    checks = [name for name in dict.fromkeys((standing, chosen)) if name]
    for name in checks:
        if name not in settings[COMMANDS]:
            await _find_strategy(call, name)
    return checks


async def run_strategy(call: Call, name: str, rows: list[Row]) -> None:
    """It passes with `passed: true`, or with no `rows`. Any other result is a failure."""
    run = await call.invoke("strategy_run", name=name)
    if run["status"] != "pending":
        raise ToolError(f"The strategy {name} cannot check a merge. It must need an unbound table `{TABLE}`.")
    session = run["session_id"]
    for start in range(0, len(rows) or 1, ROWS_AT_ONCE):
        data = [list(row) for row in rows[start : start + ROWS_AT_ONCE]]
        shape = {"table": TABLE, "columns": list(COLUMNS), "types": list(TYPES)}
        await call.invoke("strategy_stage", **shape, data=data, append=start > 0, session_id=session)
    run = await call.invoke("strategy_run", name=name, session_id=session)
    while run["status"] in ("staging", "executing"):
        await asyncio.sleep(0.2)
        run = await call.invoke("strategy_run", name=name, session_id=session)
    if run["status"] != "complete" or not _passes(run["result"]):
        said = json.dumps(run.get("error") or run.get("result") or run["status"], ensure_ascii=False)
        raise ToolError(
            f"The check {name} did not pass: {said[:MAX_SHOWN]}", "failed", run_id=run.get("run_id")
        )


def _passes(result: Json | list[object] | bool | None) -> bool:
    if isinstance(result, dict):
        verdicts = [result[key] for key in ("passed", "ok") if key in result]
        return all(verdict is True for verdict in verdicts) if verdicts else result.get("rows") == []
    return result is True or result == []


async def _find_strategy(call: Call, name: str) -> None:
    try:
        await call.invoke("strategy_describe", name=name)
    except ToolError as error:
        commands = suggestion(name, call.host.settings[COMMANDS])
        message = (
            f"The check {name[:100]!r} is not under `commands`. {commands} Nor is it a strategy: {error}"
        )
        raise ToolError(message, error.kind) from None
