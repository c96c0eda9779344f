"""`fracta epoch`."""

from pathlib import Path
from typing import Any

import click

from gateway.toolkit.cli import connect, json_option, note, printable, show, show_json

type Json = dict[str, Any]

WAIT = 30

wait_option = click.option("--wait", is_flag=True, help="Return only when it has ended or paused.")


@click.group()
def epoch() -> None:
    """Run a tree of agents towards one objective, in ticks."""


@epoch.command()
@click.argument("objective", required=False)
@click.option(
    "--file",
    "-f",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The arguments of epoch_create, as YAML or JSON. Options override it.",
)
@click.option("--name", help="By default epoch-N.")
@click.option(
    "--agent",
    "--agents",
    "agents",
    multiple=True,
    metavar="ROLE[:COUNT]",
    help="Spawn members. Repeat it, or use commas.",
)
@click.option("--enlist", multiple=True, metavar="CALLER[:ROLE]", help="Add an existing caller. Repeat it.")
@click.option("--runtime", help="The members' runtime.")
@click.option("--max-ticks", type=int, help="By default 10.")
@click.option("--tick-timeout", metavar="DURATION", help="By default 15m.")
@click.option("--metric", metavar="NAME", help="The declared command or strategy that scores each tick.")
@click.option("--threshold", type=float, help="The score that ends the epoch.")
@click.option("--max-cost", "--budget", "max_cost", type=float, help="The budget, in dollars.")
@click.option("--max-tokens", type=int, help="The budget, in tokens.")
@click.option("--start", is_flag=True, help="Start it at once.")
@json_option
def create(
    file: Path | None,
    agents: tuple[str, ...],
    enlist: tuple[str, ...],
    max_cost: float | None,
    max_tokens: int | None,
    threshold: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Create an epoch that pursues OBJECTIVE."""
    arguments = _read_plan(file) if file else {}
    arguments |= {key: value for key, value in options.items() if value is not None and value is not False}
    if "objective" not in arguments:
        raise click.UsageError("Give the OBJECTIVE, or a --file that has one.")
    if members := [*_spawned(",".join(agents)), *map(_enlisted, enlist)]:
        arguments["agents"] = members
    if budget := {
        key: most for key, most in (("cost", max_cost), ("tokens", max_tokens)) if most is not None
    }:
        arguments["budget"] = _merged(arguments.get("budget"), "cost", budget)
    if threshold is not None:
        arguments["metric"] = _merged(arguments.get("metric"), "name", {"threshold": threshold})
    with connect(keep=True) as client:
        created = client.call("epoch_create", **arguments)
    _show_epoch(created, as_json)
    if created["status"] == "created":
        note(f"Start it with: fracta epoch start {created['name']}")


@epoch.command("list")
@click.option("--limit", type=int, help="By default the newest 50.")
@json_option
def list_epochs(limit: int | None, as_json: bool) -> None:
    """List the epochs, newest first."""
    with connect(keep=True) as client:
        listed = client.call("epoch_list", limit=limit)
    if as_json:
        show_json(listed)
        return
    rows = [row | {"objective": " ".join(row["objective"].split())[:80]} for row in listed["epochs"]]
    columns = ["name", "status", "tick", "score", "tokens", "cost", "objective"]
    show(rows, columns, empty='No epochs yet. Create one: fracta epoch create "OBJECTIVE"')
    if listed.get("truncated"):
        note("There are older ones. Raise --limit to see them.")


@epoch.command()
@click.argument("name", required=False)
@wait_option
@json_option
def start(name: str | None, wait: bool, as_json: bool) -> None:
    """Run ticks until the epoch ends."""
    _steer(name, "start", wait, as_json)


@epoch.command()
@click.argument("name", required=False)
@wait_option
@json_option
def tick(name: str | None, wait: bool, as_json: bool) -> None:
    """Run one tick, then pause."""
    _steer(name, "tick", wait, as_json)


@epoch.command()
@click.argument("name", required=False)
@wait_option
@json_option
def pause(name: str | None, wait: bool, as_json: bool) -> None:
    """Let the tick under way finish, and start no other."""
    _steer(name, "pause", wait, as_json)


@epoch.command()
@click.argument("name", required=False)
@json_option
def stop(name: str | None, as_json: bool) -> None:
    """End the epoch for good. Its members' work is kept."""
    _steer(name, "stop", False, as_json)


@epoch.command()
@click.argument("name", required=False)
@wait_option
@json_option
def status(name: str | None, wait: bool, as_json: bool) -> None:
    """Show an epoch's members, ticks and result: by default the newest."""
    _steer(name, None, wait, as_json)


def _steer(name: str | None, action: str | None, wait: bool, as_json: bool) -> None:
    with connect(keep=True) as client:
        if action:
            state = client.call("epoch_control", epoch=name, action=action)
        else:
            state = client.call("epoch_status", epoch=name)
        while wait and not _is_at_rest(state):
            state = client.call("epoch_status", epoch=state["id"], wait=WAIT)
    _show_epoch(state, as_json)


def _is_at_rest(state: Json) -> bool:
    return state["result"] is not None or (state["status"] in ("created", "paused") and not state["ticking"])


def _read_plan(file: Path) -> Json:
    from gateway.toolkit.files import read_yaml

    plan = read_yaml(file).data
    if not isinstance(plan, dict):
        raise click.BadParameter(f"{file} should be a mapping with keys such as objective and agents.")
    return {str(key): value for key, value in plan.items()}


def _spawned(words: str) -> list[Any]:
    from swarm_tools.epochs.plan import listed_members

    return list(listed_members(int(words) if words.isdecimal() else words)) if words else []


def _merged(written: object, short_for: str, options: Json) -> Json:
    """An option replaces one key, so that the file's other limits still hold."""
    return (written if isinstance(written, dict) else {short_for: written}) | options


def _enlisted(word: str) -> Json:
    caller, _, role = word.partition(":")
    return {"caller": caller} | ({"role": role} if role else {})


def _show_epoch(state: Json, as_json: bool) -> None:
    if as_json:
        show_json(state)
        return
    why = f" ({state['reason']})" if state["reason"] not in (None, state["status"]) else ""
    progress = (
        f"tick {state['tick']} of {state['max_ticks']}, {state['tokens']:,} tokens, ${state['cost']:.2f}"
    )
    click.echo(printable(f"{state['name']}: {state['status']}{why}, {progress}\n{state['objective']}\n"))
    show(state["members"], ["name", "role", "parent", "status", "tokens", "cost", "intent"])
    if state["ticks"]:
        click.echo()
        show(state["ticks"], ["tick", "score", "cost", "missing", "rolled_back", "problem"])
    for rollback in state["rollbacks"]:
        kept = "".join(f"\n  {name}'s discarded work: {ref}" for name, ref in rollback["kept"].items())
        click.echo(printable(f"\nRolled back to tick {rollback['to_tick']}: {rollback['reason']}.{kept}"))
    if state["result"]:
        click.echo(printable(f"\nAnswer: {state['result']['answer'] or '(none)'}"))


COMMANDS: list[click.Command] = [epoch]
