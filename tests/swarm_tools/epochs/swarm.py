"""Settings and shorthands for gateways that run epochs of `member.py`."""

import sys
from pathlib import Path

from tests.swarm_tools.agents.swarm import WORKER

SETTINGS = {
    "graph": {"embeddings": "off"},
    "runtimes": {
        "member": {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("member.py"))]},
        "worker": WORKER,
    },
    "agents": {"runtime": "member"},
    "commands": {"score": ["cat", "score"]},
    "roles": {
        "founder": {"extends": "agent", "allow": ["epoch_*"]},
        "breeder": {"extends": "explorer", "allow": ["fracta_spawn", "fracta_wait"]},
    },
}


def at_rest(client, name):
    """The epoch's status, once it has ended or paused."""
    while True:
        epoch = client.call("epoch_status", epoch=name, wait=30)
        if epoch["result"] or (epoch["status"] == "paused" and not epoch["ticking"]):
            return epoch


def run(gateway, name, play, agents, objective="Do well.", **options):
    gateway.call(
        "epoch_create", name=name, objective=f"{objective}\n{play}", agents=agents, start=True, **options
    )
    return at_rest(gateway, name)


def findings(gateway, prefix):
    cypher = "MATCH (f:Finding) WHERE f.id STARTS WITH $prefix RETURN f.id AS id, f.text AS text"
    rows = gateway.call("graph_query", cypher=cypher, params={"prefix": prefix})["rows"]
    return {row["id"].removeprefix(prefix): row["text"] for row in rows}


def enlist(gateway, name, size, **options):
    """Clients that are the members of a new epoch."""
    members = [gateway.caller(f"{name}{number}") for number in range(size)]
    agents = [{"caller": f"{name}{number}"} for number in range(size)]
    gateway.call("epoch_create", name=name, agents=agents, **{"objective": "Find out.", **options})
    return members


def woken(member, tick):
    """The mail that wakes an enlisted member for that tick."""
    while True:
        (mail,) = member.call("fracta_inbox", wait=60, limit=1)["messages"]
        if f"Tick {tick} of" in mail["message"]:
            return mail["message"]
