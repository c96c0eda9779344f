"""What `add` and `import` share: their options, asking for a value, and saying what was granted."""

import sys
from typing import Any

import click

from gateway.toolkit.cli import ToolError

role_option = click.option(
    "--role", "roles", multiple=True, help="Who is granted the tools; by default `agent`."
)
all_option = click.option("--all", "grant_all", is_flag=True, help="Grant the tools that write, too.")
replace_option = click.option(
    "--replace", is_flag=True, help="Replace an enrolment of that name, and its grants."
)
with_option = click.option("--with", "pairs", multiple=True, metavar="KEY=VALUE", help="An option's value.")


def ask(key: str, description: str, *, secret: bool) -> str:
    """From the terminal, or else the next line of standard input."""
    if sys.stdin.isatty():
        return str(click.prompt(f"{key} ({description})", hide_input=secret, err=True)).strip()
    if answer := sys.stdin.readline().strip():
        return answer
    raise ToolError(f"The option {key!r} is required ({description}). Pass --with {key}=...")


def outcome(result: dict[str, Any]) -> list[str]:
    name, roles = result["name"], ", ".join(result["roles"])
    lines = [f"Stored in the secret store: {', '.join(result['secrets'])}."] if result["secrets"] else []
    if result["problem"]:
        lines.append(f"{name} is enrolled, but not running: {result['problem']}")
    if result["grant_waits"]:
        lines.append(f"Its tools will be granted to {roles} once it lists them.")
    elif result["granted"]:
        lines.append(f"Granted to {roles}: {', '.join(result['granted'])}.")
    else:
        lines.append(f"Granted nothing. To grant tools: fracta add {name} --tools PATTERN, or --all")
    return lines + [f"The role {role} is new, and has nothing else." for role in result["new_roles"]]
