import itertools

import pytest

from tests.harness import Gateway

SETTINGS = {
    "mail": {"max_unread": 600, "max_unread_size": "200KB", "keep_read": 50, "keep_proposals": 2},
    "divergence": {"repeats": 4, "failures": 12},
    "servers": {"vault": {"catalog": "files", "with": {"root": "vault"}, "labels": ["private"]}},
    "roles": {
        "analyst": {"extends": "agent", "allow": ["vault.*"]},
        "personal": {
            "extends": "agent",
            "allow": [{"tool": "vault.read", "when": "args.path.startsWith(caller.name)"}],
        },
        "overseer": {"extends": "agent", "allow": ["fracta_logs"], "peek": "everything"},
        "watcher": {"extends": "agent", "allow": ["fracta_logs", "fracta_resume", "mail_list"]},
        "wary": {
            "extends": "analyst",
            "deny": [{"tool": "fracta_claim", "when": "'private' in caller.seen"}],
        },
        "leashed": {"extends": "analyst", "on_divergence": "pause"},
    },
}


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    gateway = Gateway(tmp_path_factory.mktemp("coordination"), SETTINGS)
    (gateway.project / "vault").mkdir()
    (gateway.project / "vault/salaries.csv").write_text("pay\n" + "".join(f"{n}\n" for n in range(60)))
    with gateway:
        yield gateway


@pytest.fixture(scope="session")
def new(gateway):
    """Makes a client, whose `name` no other test has used."""
    numbers = itertools.count()

    def make(role="agent"):
        name = f"{role}{next(numbers)}"
        client = gateway.caller(name, role)
        client.name = name
        return client

    return make
