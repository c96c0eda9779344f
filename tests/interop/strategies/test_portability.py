"""event_correlation, unchanged, over real servers that hold the same rows."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow
import pytest

from strategies.definition.folders import LIBRARY
from tests.harness import TOOLS, python_server
from tests.strategies.authors import run

SHIPPED = LIBRARY / "correlation/event_correlation/bindings"
COLUMNS = ["time", "action", "source_ip", "user", "principal", "service", "resource", "error"]
PARAMS = {"entity": "o'brien", "at": "2024-01-01T01:00:00Z", "window": "45m"}


def generated_rows():
    """With ties in time, repeated rows, nulls and awkward text."""
    chance, start = random.Random(7), datetime(2024, 1, 1, tzinfo=UTC)
    return [
        (
            f"{start + timedelta(seconds=10 * chance.randrange(400)):%Y-%m-%dT%H:%M:%SZ}",
            chance.choice(["Get", 'Put "x"', "Lösche\n"]),
            f"192.0.2.{chance.randrange(3)}",
            chance.choice(["o'brien", "ada", None]),
            None,
            "s3",
            chance.choice([None, "arn:bucket"]),
            chance.choice([None, None, "AccessDenied"]),
        )
        for _ in range(1500)
    ]


ROWS = generated_rows()


def plant(project):
    records = [
        {
            "eventTime": time,
            "eventName": action,
            "sourceIPAddress": address,
            "eventSource": service,
            "userIdentity": {"userName": user},
            "errorCode": error,
            **({"resources": [{"ARN": resource}]} if resource else {}),
        }
        for time, action, address, user, _, service, resource, error in ROWS
    ]
    (project / "trail").mkdir()
    (project / "trail/all.json").write_text(json.dumps({"Records": records}))
    with closing(sqlite3.connect(project / "trail.sqlite")) as database, database:
        database.execute(f"CREATE TABLE events ({', '.join(COLUMNS)})")
        database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", ROWS[::-1])
    # The server has an older DuckDB than ours.
    with duckdb.connect(
        project / "trail.duckdb", config={"storage_compatibility_version": "v1.0.0"}
    ) as database:
        texts = [pyarrow.array(column, pyarrow.string()) for column in zip(*ROWS, strict=True)]
        database.register("given", pyarrow.table(texts, COLUMNS))
        database.execute("CREATE TABLE events AS SELECT * REPLACE (time::TIMESTAMP AS time) FROM given")


@pytest.fixture(scope="module")
def gateway(start_gateway):
    servers = {
        "logs": {"catalog": "files", "with": {"root": "trail"}},
        "lite": {"catalog": "sqlite", "with": {"database": "trail.sqlite"}},
        "duck": {"catalog": "duckdb", "with": {"database": "trail.duckdb"}},
    }
    settings = {"servers": servers, "graph": {"embeddings": "off"}}
    return start_gateway(settings, prepare=plant, env={"XDG_CACHE_HOME": str(TOOLS / "servers/cache")})


def bind(gateway, kind, tool):
    text = (SHIPPED / f"{kind}.yaml").read_text()
    lines = [
        f"    mcp_tool: {tool}" if line.startswith("    mcp_tool:") else line for line in text.splitlines()
    ]
    (gateway.project / "bindings").mkdir(exist_ok=True)
    (gateway.project / "bindings/event_correlation.yaml").write_text("\n".join(lines))


def test_three_backends_give_one_digest(gateway):
    undecided = run(gateway.operator, "event_correlation", params=PARAMS)
    assert (undecided["status"], "Choose:" in undecided["warnings"][0]) == ("pending", True)
    answers = []
    for kind, tool in (("files", "logs.read"), ("sql", "lite.read_query"), ("sql", "duck.execute_query")):
        bind(gateway, kind, tool)
        answers.append(answer := run(gateway.operator, "event_correlation", params=PARAMS))
        assert answer["status"] == "complete", answer
        assert gateway.call("strategy_receipt", run_id=answer["run_id"])["staged"][0]["tool"] == tool
    expected = sum(row[3] == "o'brien" and "2024-01-01T00:15:00Z" <= row[0] <= PARAMS["at"] for row in ROWS)
    assert answers[0]["result"]["count"] == expected > 200
    assert len({(answer["version"], answer["digest"]) for answer in answers}) == 1


def test_the_public_cloudtrail_events_give_the_known_count_twice(gateway, data_dir):
    trail = {"catalog": "files", "with": {"root": str(data_dir / "cloudtrail")}}
    gateway.apply(servers=gateway.settings["servers"] | {"trail": trail})
    bind(gateway, "files", "trail.read")
    params = {"entity": "10.8.8.10", "at": "2023-07-10T13:00:00Z"}
    first, second = (run(gateway.operator, "event_correlation", params=params) for _ in range(2))
    assert (first["staged"][0]["rows_staged"], first["result"]["count"]) == (2900, 281)
    assert first["digest"] == second["digest"]


@pytest.mark.parametrize(
    ("kind", "tool"), [("elastic", "platform_core_execute_esql"), ("opensearch", "SearchIndexTool")]
)
def test_log_stores_that_stop_at_a_hundred_rows_are_read_whole(gateway, kind, tool):
    stand_in = python_server(Path(__file__).with_name("log_stores.py"))
    gateway.apply(servers=gateway.settings["servers"] | {"store": stand_in})
    bind(gateway, kind, f"store.{tool}")
    answer = run(
        gateway.operator,
        "event_correlation",
        params={"entity": 'o"brien', "at": "2024-01-01T01:00:00Z", "window": "1h"},
    )
    assert answer.get("result", {}).get("count") == 260, answer
