"""Two gateways on one pair of stores and one home."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import redis

from gateway.errors import ToolError
from gateway.stores.embedded import binaries
from tests.harness import Gateway, eventually
from tests.swarm_tools.epochs.swarm import at_rest, enlist, woken


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    socket = folder / "store"
    options = [
        "--port",
        "0",
        "--unixsocket",
        socket,
        "--save",
        "",
        "--loadmodule",
        binaries() / "falkordb.so",
    ]
    with subprocess.Popen(
        [binaries() / "redis-server", *options], cwd=folder, stdout=subprocess.DEVNULL
    ) as store:
        try:
            eventually(socket.exists)
            stores = {"state": f"unix://{socket}", "graph": f"unix://{socket}"}
            settings = {"stores": stores, "graph": {"embeddings": "off"}}
            with Gateway(folder, settings) as first, Gateway(folder, settings) as second:
                yield first, second
        finally:
            store.terminate()


def elsewhere(replica, client):
    """The same caller on another replica, once that has heard of it."""
    moved = replica.client(client.token)

    def is_known():
        try:
            return moved.call("fracta_list")
        except ToolError:
            return None

    eventually(is_known)
    return moved


def test_mail_leases_and_peeks_cross_replicas(replicas):
    first, second = replicas
    ann, bob = first.caller("ann"), elsewhere(second, first.caller("bob"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bob.call, "fracta_inbox", wait=60)
        eventually(lambda: first.audit("caller = 'bob' AND tool = 'fracta_inbox'"))
        ann.call("fracta_send", to="bob", message="across")
        # Sooner than a waiter would look again unasked.
        assert waiting.result(8)["messages"][0]["message"] == "across"
    ann.call("fracta_claim", resource="shared")
    assert bob.call("fracta_claim", resource="shared")["holder"] == "ann"
    eventually(
        lambda: "fracta_claim" in [call["tool"] for call in bob.call("fracta_peek", name="ann")["calls"]]
    )


def test_a_store_that_cannot_be_written_fails_readiness_and_loses_no_mail(replicas):
    gateway = replicas[0]
    cat = gateway.caller("cat")

    def readiness():
        with closing(cat.connection()) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().status

    cat.call("fracta_send", to="cat", message="before")
    with redis.from_url(gateway.settings["stores"]["state"]) as store:
        store.config_set("maxmemory", 1)
        try:
            eventually(lambda: readiness() == 503)
            with pytest.raises(ToolError, match="Try again"):
                cat.call("fracta_send", to="cat", message="refused")
        finally:
            store.config_set("maxmemory", 0)
    eventually(lambda: readiness() == 200)
    assert [mail["message"] for mail in cat.call("fracta_inbox")["messages"]] == ["before"]


def test_each_tick_fires_once_though_both_drive_it_and_the_leader_dies(replicas):
    first, second = replicas
    members = enlist(first, "twin", 4, max_ticks=6)
    members[2:] = [elsewhere(second, member) for member in members[2:]]
    eventually(lambda: members[3].call("fracta_peek", name="twin3").get("epoch"))

    def take_part(member, ticks):
        for tick in ticks:
            woken(member, tick)
            member.call("epoch_report", text=f"tick {tick}", tick=tick)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda one: one.call("epoch_control", epoch="twin", action="start"), replicas))
        list(pool.map(take_part, members, [range(1, 4)] * 4))
        for member in members:
            woken(member, 4)
        first.stop(signal.SIGKILL)
        members = [second.client(member.token) for member in members]
        list(pool.map(lambda member: member.call("epoch_report", text="tick 4", tick=4), members))
        list(pool.map(take_part, members, [range(5, 7)] * 4))
    assert [tick["missing"] for tick in at_rest(second, "twin")["ticks"]] == [[]] * 6
    for member in members:
        mail = [message["message"] for message in member.call("fracta_inbox", after=0)["messages"]]
        assert [sum(f"Tick {tick} of" in text for text in mail) for tick in range(1, 7)] == [1] * 6
