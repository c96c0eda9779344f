"""What `fracta serve` says once the gateway answers."""

import contextlib

import click

from gateway.toolkit.cli import Client, ToolError, note


def greet(gateway: Client) -> None:
    with contextlib.suppress(ToolError):
        url = gateway.call("gateway_status")["url"]
        click.echo(f"Fracta is running.\n\n  MCP      {url}/mcp")
        if any(tool["name"] == "console_link" for tool in gateway.tools()):
            click.echo(f"  Console  {gateway.call('console_link')['url']}")
        click.echo(
            "\nNext, in this folder:\n"
            "  fracta add git           enrol a server (`fracta catalog` lists them)\n"
            "  fracta connect claude    connect a client (or codex, opencode, openai-agents)\n"
            "  fracta audit tail        see every call\n"
        )
        for server in gateway.call("server_status")["servers"]:
            if server["error"]:
                note(f"Warning: {server['error']}")
