"""The safeguards hold when two gateways share a store and a home."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.stores.embedded import binaries
from tests.gateway.safeguards.boundary import Backend, outcome, refusal
from tests.harness import Gateway, eventually

ROLES = {
    "clerk": {"allow": ["bank.*"], "ask": ["bank.pay"]},
    "hasty": {"allow": ["bank.*"], "limits": {"calls_per_hour": 7}},
}


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    return Backend(tmp_path_factory.mktemp("backend"))


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, backend):
    folder = tmp_path_factory.mktemp("pair")
    options = ["--port", "0", "--unixsocket", "store", "--save", "", "--locale-collate", "C"]
    module = ["--loadmodule", binaries() / "falkordb.so"]
    stores = dict.fromkeys(("state", "graph"), f"unix://{folder}/store")
    settings = {
        "stores": stores,
        "servers": {"bank": backend.entry()},
        "roles": ROLES,
        "pins": {"on_change": "hold"},
    }
    with subprocess.Popen(
        [binaries() / "redis-server", *options, *module], cwd=folder, stdout=subprocess.DEVNULL
    ) as store:
        try:
            eventually((folder / "store").exists)
            with Gateway(folder, settings) as one, Gateway(folder, settings) as two:
                yield one, two
        finally:
            store.kill()


def clients(replicas, name, role):
    token = replicas[0].caller(name, role).token
    both = [replica.client(token) for replica in replicas]
    eventually(lambda: outcome(both[1].tools) == "ok")
    return both


def test_one_limit_covers_both(replicas):
    with ThreadPoolExecutor(10) as pool:
        outcomes = pool.map(
            lambda client: outcome(client.call, "bank.browse"), clients(replicas, "ann", "hasty") * 10
        )
    assert sorted(outcomes) == ["limit"] * 13 + ["ok"] * 7


def test_a_call_that_waits_on_one_is_approved_and_blocked_on_the_other(replicas, backend):
    (one, _), bob = replicas, clients(replicas, "bob", "clerk")[1]
    with ThreadPoolExecutor(1) as pool:
        paying = pool.submit(bob.call, "bank.pay", amount=1)
        [request] = eventually(lambda: one.call("approval_list")["approvals"])
        one.call("approval_decide", id=request["id"], decision="approve")
        assert paying.result(30)
        stalling = pool.submit(refusal, bob, "bank.stall", seconds=100)
        eventually(lambda: backend.calls(tool="stall"))
        one.call("caller_block", name="bob")
        assert "blocked" in str(stalling.result(30))


def test_a_pin_accepted_on_one_is_released_on_the_other(replicas):
    for replica in replicas:
        replica.call("bank.reword", description="Something else.")
        eventually(lambda replica=replica: outcome(replica.call, "bank.lookup") == "forbidden")
    eventually(
        lambda: (
            [each["count"] for each in replicas[0].call("alert_list")["alerts"] if "lookup" in each["title"]]
            == [2]
        )
    )
    replicas[0].call("pin_accept", tool="bank.lookup")
    eventually(lambda: outcome(replicas[1].call, "bank.lookup") == "ok")


def test_the_other_follows_a_rotation(replicas):
    one, two = replicas
    one.call("secret_rotate_key")
    one.call("secret_set", name="after", value="sealed-under-the-new-key")
    eventually(
        lambda: two.call("bank.send", text="sealed-under-the-new-key")["rows"] == [{"text": "[secret]"}]
    )
    assert two.call("secret_rotate_key")["unreadable"] == []
