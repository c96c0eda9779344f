"""A real client explores and compiles. Its strategy then runs with other values, and on another real server."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.harness import TOOLS
from tests.interop.clients.rig import converse, loopback_only  # noqa: F401
from tests.interop.exploring import job

OTHER_VALUES = {"team": "o'neill's lab", "min_failures": 5}
FIELDS = ("eventName", "eventTime", "errorCode", "sourceIPAddress")


@pytest.fixture(scope="module")
def events(data_dir):
    return job.records(data_dir)


@pytest.fixture(scope="module")
def gateway(loopback_only, start_gateway, data_dir, events):  # noqa: F811
    def prepare(project):
        job.write_owners(project)
        with closing(sqlite3.connect(project / "trail.sqlite")) as database, database:
            database.execute(f"CREATE TABLE events ({', '.join(FIELDS)})")
            database.executemany(
                "INSERT INTO events VALUES (?, ?, ?, ?)", [[*map(e.get, FIELDS)] for e in events]
            )
            database.execute("CREATE TABLE owners (address, team)")
            database.executemany("INSERT INTO owners VALUES (?, ?)", job.TEAMS.items())

    settings = job.settings(data_dir)
    settings["servers"]["db"] = {"catalog": "sqlite", "with": {"database": "trail.sqlite"}}
    # A draft has only the rights that its author has too.
    settings["roles"]["analyst"]["allow"].append("db.read_query")
    return start_gateway(settings, prepare=prepare, env={"XDG_CACHE_HOME": str(TOOLS / "servers/cache")})


@pytest.fixture(scope="module")
def seen(gateway, tmp_path_factory):
    calls = [*job.EXPLORATION, ("strategy_run", {"name": "team_failures"})]
    script = [*({"tool": tool, "arguments": arguments} for tool, arguments in calls), {"text": "Done."}]
    results = converse(gateway, "claude", script, tmp_path_factory.mktemp("client"), role="analyst")
    return [json.JSONDecoder().raw_decode(result)[0] for result in results]


def run(gateway, params):
    return gateway.call("strategy_run", name="team_failures", params=params)


def test_the_strategy_reproduces_the_explored_answer_without_its_dead_end(seen, events):
    fetched, *_, explored, compiled, ran = seen
    assert fetched["row_count"] == len(events) == 2900
    assert (compiled["steps"], compiled["dropped"]) == (["failed_calls", "repeated_failures"], ["regions"])
    assert ran["result"]["rows"] == explored["rows"] == job.counted(events, **job.PARAMS) != []


def test_other_values_match_an_independent_count_here_and_on_sqlite(gateway, seen, events):
    on_files = run(gateway, OTHER_VALUES)
    assert on_files["result"]["rows"] == job.counted(events, **OTHER_VALUES) != []

    gateway.cli("strategy", "bind", "team_failures", "--server", "db")
    on_sqlite = run(gateway, OTHER_VALUES)

    assert (on_sqlite["digest"], on_sqlite["version"]) == (on_files["digest"], on_files["version"])
    assert {
        call["tool"] for call in gateway.audit(f"run_id = '{on_sqlite['run_id']}' AND server <> 'fracta'")
    } == {"db.read_query"}
