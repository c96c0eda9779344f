"""Settings under which every page has something to show: the demo's, a second backend and scripted agents."""

from pathlib import Path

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
METRIC = {"command": "score", "member": "explorer", "goal": "max"}
