import click

from gateway.access.oidc.commands import signin, signout
from gateway.access.policy_commands import caller, policy
from gateway.access.token_commands import secret, token

COMMANDS: list[click.Command] = [token, secret, caller, policy, signin, signout]
