"""`fracta schedule`."""

import click

from gateway.toolkit.cli import connect, json_option, note, parse_pairs, show, show_json
from strategies.cli.running import param_option


@click.group()
def schedule() -> None:
    """Run strategies unattended."""


@schedule.command()
@click.argument("name")
@click.option(
    "--cron", required=True, metavar="EXPR", help="Such as '*/5 * * * *'. A sixth field, first, is seconds."
)
@param_option
@click.option(
    "--alert",
    type=click.Choice(["info", "warning", "critical", "emergency"]),
    help="Raise findings as alerts.",
)
@click.option("--to", metavar="CALLER", help="Mail findings to this caller.")
@click.option("--strategy", metavar="NAME", help="The strategy, when NAME is only the schedule's.")
@click.option("--timezone", default="UTC", show_default=True, help="That of the cron expression.")
@click.option("--since", metavar="TIME", help="The first window's start; by default the last tick.")
@json_option
def create(pairs: tuple[str, ...], as_json: bool, **options: str | None) -> None:
    """Schedule the strategy NAME. In parameters, {{last_run}} and {{now}} are the window's start and end."""
    with connect(keep=True) as client:
        made = client.call("schedule_create", params=parse_pairs(pairs, "--param"), **options)
    if as_json:
        show_json(made)
    else:
        note(f"Scheduled {made['name']}. Its first window is from {made['last_run']} to {made['next_run']}.")


@schedule.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List schedules, and how their last runs went."""
    with connect(keep=True) as client:
        listing = client.call("schedule_list")
    if as_json:
        show_json(listing)
    else:
        columns = ["name", "strategy", "cron", "last_run", "next_run", "status", "run_id"]
        show(listing["schedules"], columns, empty="There are no schedules. Make one: fracta schedule create")


@schedule.command()
@click.argument("name")
@json_option
def delete(name: str, as_json: bool) -> None:
    """Delete a schedule."""
    with connect(keep=True) as client:
        deleted = client.call("schedule_delete", name=name)
    show_json(deleted) if as_json else note(f"Deleted the schedule {name}.")
