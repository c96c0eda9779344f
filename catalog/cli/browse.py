"""`fracta catalog`"""

from typing import Any

import click

from gateway.toolkit.cli import ToolError, connect, json_option, note, printable, show, show_json

_INTEROP = {
    "called": "starts and calls it",
    "listed": "starts it and lists its tools",
    "no": "does not start it",
}


@click.command()
@click.argument("words", nargs=-1)
@json_option
def catalog(words: tuple[str, ...], as_json: bool) -> None:
    """List the known servers. WORDS search them; an entry's name shows it in full."""
    query = " ".join(words)
    with connect() as client:
        listing = client.call("catalog_list", query=query)
    for problem in listing["problems"]:
        note(problem)
    named = [entry for entry in listing["entries"] if entry["name"] == query]
    if query and not listing["entries"]:
        raise ToolError(f"No entry mentions {query!r}. See them all: fracta catalog", "not_found")
    if as_json:
        show_json(listing | {"entries": named or listing["entries"]})
    elif named:
        _show_entry(named[0])
    else:
        show(listing["entries"], ["name", "version", "secrets", "interop", "description"])
        note("\nFor details: fracta catalog NAME. To enrol one: fracta add NAME")


def _show_entry(entry: dict[str, Any]) -> None:
    read_only = entry["read_only"]
    facts = {
        "Runs": entry["runs"],
        "From": "the project's catalog folder" if entry["source"] == "project" else "",
        "Read-only tools": "as it hints" if read_only is None else ", ".join(read_only) or "none",
        "Labels": ", ".join(entry["labels"]),
        "Data": ", ".join(source for store in entry["stores"] for source in store["sources"]),
        "make interop": _INTEROP[entry["interop"]],
        "Enrolled as": ", ".join(entry["servers"]),
        "Note": entry["note"],
    }
    lines = [
        f"{entry['name']}: {entry['description']}",
        *(f"{key}: {text}" for key, text in facts.items() if text),
    ]
    click.echo(printable("\n".join(lines)))
    if entry["options"]:
        click.echo()
        options = [{"option": key, **option} for key, option in entry["options"].items()]
        show(options, ["option", "type", "required", "default", "description"])
