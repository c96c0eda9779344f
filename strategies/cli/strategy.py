"""`fracta strategy`."""

import sys
from typing import Any

import click

from gateway.toolkit.cli import ToolError, connect, json_option, note, printable, show, show_json
from strategies.cli.files import export, new, test
from strategies.tables.commands import bind, compile_


@click.group(commands=[new, bind, test, compile_, export])
def strategy() -> None:
    """Write, test and promote strategies."""


def _call(tool: str, /, **arguments: Any) -> dict[str, Any]:
    with connect() as client:
        return client.call(tool, **arguments)


@strategy.command("list")
@click.argument("query", required=False)
@click.option("--tag", "tags", multiple=True, help="Only those with this tag.")
@json_option
def list_(query: str | None, tags: tuple[str, ...], as_json: bool) -> None:
    """List strategies, or find them by what they do."""
    listing = _call("strategy_list", query=query, tags=list(tags), limit=10_000)
    for problem in listing.get("problems", []):
        note(problem)
    if as_json:
        show_json(listing)
        return
    rows = [
        each | _record(each) | {"description": " ".join(each["description"].split())[:100]}
        for each in listing["strategies"]
    ]
    show(
        rows,
        ["name", "version", "status", "runs", "succeeded", "description"],
        empty=listing.get("note", "No strategy fits."),
    )


@strategy.command()
@click.argument("name")
@json_option
def describe(name: str, as_json: bool) -> None:
    """Show a strategy's parameters, steps and versions."""
    found = _call("strategy_describe", name=name)
    if as_json:
        show_json(found)
        return
    click.echo(printable(f"{found['name']}@{found['version']} ({found['status']})\n{found['description']}"))
    declared = found["contract"].get("params", {})
    for rows in (
        [{"parameter": key, **declared[key], **param} for key, param in found["params"].items()],
        [{"table": table, "tool": tool} for table, tool in found["bound_to"].items()],
        [{"step": step["name"], "label": step["label"], "after": step["depends"]} for step in found["steps"]],
        [
            {key: each[key] for key in ("version", "status", "author", "created")} | _record(each)
            for each in found["versions"]
        ],
    ):
        if rows:
            click.echo()
            show(rows)


@strategy.command()
@click.argument("name", required=False)
@json_option
def check(name: str | None, as_json: bool) -> None:
    """Check contract, steps and binding against the live tools. Without NAME, checks all of the project's."""
    with connect() as client:
        listing = {} if name else client.call("strategy_list", limit=10_000)
        names = (
            [name]
            if name
            else [each["name"] for each in listing["strategies"] if each["origin"] == "project"]
        )
        reports = [client.call("strategy_check", name=each) for each in names]
    problems = [
        *listing.get("problems", []),
        *(f"{each['name']}: {line}" for each in reports for line in each["problems"]),
    ]
    if as_json:
        show_json(reports[0] if name else {"strategies": reports, "problems": problems})
    for report in () if as_json else reports:
        for warning in report["warnings"]:
            click.echo(printable(f"{report['name']}: warning: {warning}"))
        if report["ok"]:
            click.echo(printable(f"{report['name']}: ok"))
    if problems:
        raise ToolError("\n".join(problems))
    if not reports:
        note("The project has no strategies. Start one: fracta strategy new NAME")


@strategy.command()
@click.argument("name")
@click.argument("version", required=False)
@click.option("--version", "version_option", hidden=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even on a terminal.")
@json_option
def promote(name: str, version: str | None, version_option: str | None, yes: bool, as_json: bool) -> None:
    """Show what a version changes, and put it in force. By default the newest."""
    asks = sys.stdin.isatty() and not (yes or as_json)
    with connect() as client:
        report = client.call("strategy_promote", name=name, version=version or version_option, dry_run=asks)
        if as_json:
            show_json(report)
            return
        click.echo(printable(report["diff"]), nl=False)
        reference = f"{report['name']}@{report['version']}"
        if asks:
            click.confirm(
                printable(f"Promote {reference}, by {report['author'] or 'the project'}?"),
                abort=True,
                err=True,
            )
            client.call("strategy_promote", name=reference)
    note(f"Promoted {reference}. Test cases passed: {len(report['tests'])}.")


@strategy.command()
@click.argument("name")
@click.argument("version", required=False)
@click.option("--version", "version_option", hidden=True)
@json_option
def rollback(name: str, version: str | None, version_option: str | None, as_json: bool) -> None:
    """Return to an earlier version. By default the one before."""
    report = _call("strategy_rollback", name=name, version=version or version_option)
    show_json(report) if as_json else note(f"{report['name']}@{report['version']} is in force again.")


@strategy.command()
@click.argument("name")
@click.option("--off", is_flag=True, help="Withdraw the tool.")
def expose(name: str, off: bool) -> None:
    """Offer a promoted strategy as a tool of its own."""
    tool = _call("strategy_expose", name=name, on=not off)["tool"]
    note(f"{name} is the tool {tool}." if tool else f"{name} is no longer a tool.")


@strategy.command()
@click.argument("name", required=False)
@click.option("--limit", default=20, show_default=True)
@json_option
def runs(name: str | None, limit: int, as_json: bool) -> None:
    """List recent runs."""
    listing = _call("strategy_runs", name=name, limit=limit)
    show_json(listing) if as_json else show(listing["runs"], empty="There are no runs yet.")


@strategy.command()
@click.argument("run_id")
def receipt(run_id: str) -> None:
    """Print what went into a run, as JSON."""
    show_json(_call("strategy_receipt", run_id=run_id))


def _record(entry: dict[str, Any]) -> dict[str, Any]:
    record = entry["reliability"]
    return {"runs": record["runs"], "succeeded": f"{record['success_rate']:.0%}" if record["runs"] else None}
