import json

import pytest

from tests.harness import Gateway

ROWS = [{"user": f"u{number % 3}", "n": number} for number in range(10)]


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """One gateway for all of the engine's tests, which give their strategies and callers names of their own."""
    quiet = {"on_divergence": "ignore"}
    settings = {
        "servers": {"logs": {"catalog": "files", "with": {"root": "data"}, "labels": ["private"]}},
        "roles": {
            "agent": quiet,
            "analyst": {"extends": "agent", "allow": ["logs.*", "schedule_*"], **quiet},
        },
        "graph": {"embeddings": "off"},
        "strategies": {"breaker_failures": 4, "breaker_cooldown": "1h", "rollback_failures": 2},
    }
    gateway = Gateway(tmp_path_factory.mktemp("engine"), settings)
    (gateway.project / "data").mkdir()
    (gateway.project / "data/rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    with gateway:
        yield gateway


@pytest.fixture(scope="session")
def analyst(engine):
    return engine.caller("analyst", "analyst")


@pytest.fixture(scope="session")
def novice(engine):
    """Has no backend."""
    return engine.caller("novice")
