import itertools
import json
from pathlib import Path

import pytest

from tests.harness import Gateway, python_server
from tests.strategies.tables.events import EVENTS

SETTINGS = {
    "graph": {"embeddings": "off"},
    "servers": {
        "b": python_server(Path(__file__).with_name("backend.py")),
        "logs": {"catalog": "files", "with": {"root": "exports"}, "labels": ["private"]},
    },
    "roles": {
        "analyst": {"extends": "agent", "allow": ["b.*", "logs.*"], "on_divergence": "ignore"},
        "small": {"extends": "analyst", "tables": {"max_tables": 2, "max_bytes": "6KB"}},
        "brief": {"extends": "analyst", "tables": {"keep": "1s"}},
        "thrifty": {"extends": "analyst", "tables": {"oversized": "2KB"}},
        "wary": {"extends": "analyst", "deny": [{"tool": "b.tally", "when": "'private' in caller.seen"}]},
    },
}
_numbers = itertools.count()


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    gateway = Gateway(tmp_path_factory.mktemp("tables"), SETTINGS)
    (gateway.project / "exports").mkdir()
    (gateway.project / "exports" / "events.json").write_text(json.dumps(EVENTS))
    with gateway:
        yield gateway


@pytest.fixture
def new_agent(gateway):
    def new_agent(role="analyst"):
        name = f"{role}-{next(_numbers)}"
        client = gateway.caller(name, role)
        client.name = name
        return client

    return new_agent


@pytest.fixture
def agent(new_agent):
    return new_agent()
