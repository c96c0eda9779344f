"""A gateway with something on every page: the demo's story, an epoch and an alert."""

from pathlib import Path

from gateway.demo.story import Story
from tests.harness import python_server
from tests.swarm_tools.epochs import swarm

SETTINGS = swarm.SETTINGS | {
    "servers": {
        "logs": {"catalog": "files", "with": {"root": "exports"}, "labels": ["private"]},
        "tickets": python_server(Path(__file__).with_name("tickets.py")),
    },
    "roles": {
        "analyst": {"extends": "agent", "allow": ["logs.*"]},
        "responder": {"extends": "agent", "allow": ["tickets.search"], "ask": ["tickets.disable_key"]},
    },
}


def tell_story(gateway):
    Story(gateway.operator).tell()


def run_epoch(gateway):
    metric = {"command": "score", "member": "explorer", "goal": "max"}
    return swarm.run(
        gateway,
        "trail",
        "scores 0.4 0.7 0.8",
        ["coordinator", "explorer"],
        "Find who stopped the logging, and how.",
        max_ticks=3,
        metric=metric,
    )
