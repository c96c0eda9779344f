import click

from gateway.access.token_commands import secret, token

COMMANDS: list[click.Command] = [token, secret]
