"""What a warm run costs beside bare DuckDB, from the client's request to its answer. The two take turns."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import psutil

from tests.harness import Gateway
from tests.strategies.authors import write

ROWS = 100_000
ROUNDS = 9
SETTLE = 0.2
"""Seconds between measurements, in which the sandbox replaces the spare process that a run used."""

JOIN = """
    SELECT team, count(*) AS logins, sum(bytes) AS bytes, count(DISTINCT host) AS hosts
    FROM logins JOIN people USING (person) GROUP BY team ORDER BY team
"""
TABLES: dict[str, dict[str, Any]] = {
    "logins": {
        "columns": {"person": "VARCHAR", "host": "VARCHAR", "bytes": "INT64"},
        "data": [[f"p{n * 7919 % ROWS}", f"h{n % 997}", n % 5000] for n in range(ROWS)],
    },
    "people": {
        "columns": {"person": "VARCHAR", "team": "VARCHAR"},
        "data": [[f"p{n}", f"t{n % 50}"] for n in range(ROWS)],
    },
}


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Gateway(folder, {"graph": {"embeddings": "off"}}) as gateway,
    ):
        write(gateway.project, "empty", "return {}")
        tables = {name: {"columns": table["columns"]} for name, table in TABLES.items()}
        write(gateway.project, "join", f'return ctx.duckdb.sql("""{JOIN}""")', requires={"tables": tables})
        _compare(
            gateway,
            "empty strategy / duckdb.connect()",
            2,
            lambda: {"name": "empty"},
            lambda: duckdb.connect().close(),
        )
        bare, expected = _bare_join(gateway)
        assert [tuple(row.values()) for row in expected] == bare()
        _compare(gateway, "join of two staged tables / bare query", 3, lambda: _staged(gateway), bare)


def _staged(gateway: Gateway) -> dict[str, str]:
    session = {"session_id": gateway.call("strategy_run", name="join")["session_id"]}
    for name, table in TABLES.items():
        gateway.call(
            "strategy_stage", table=name, columns=list(table["columns"]), data=table["data"], **session
        )
    return session


def _bare_join(gateway: Gateway) -> tuple[Callable[[], object], list[dict[str, Any]]]:
    """The same query on the same files and one thread, with the connection already open; and the run's rows."""
    answer = gateway.call("strategy_run", **_staged(gateway))
    connection = duckdb.connect(config={"threads": 1})
    for staged in gateway.call("strategy_receipt", run_id=answer["run_id"])["staged"]:
        file = Path(gateway.home, "staged", f"{staged['digest']}.parquet")
        connection.read_parquet(str(file)).create_view(staged["table"])
    return lambda: connection.execute(JOIN).fetchall(), answer["result"]["rows"]


def _compare(
    gateway: Gateway,
    title: str,
    target: int,
    prepare: Callable[[], dict[str, str]],
    bare: Callable[[], object],
) -> None:
    rounds = []
    for _ in range(ROUNDS + 2):
        request = prepare()
        time.sleep(SETTLE)
        cpu, started = _tree_cpu(gateway), time.perf_counter()
        assert gateway.call("strategy_run", **request)["status"] == "complete"
        ours = time.perf_counter() - started
        time.sleep(SETTLE)
        our_cpu = _tree_cpu(gateway) - cpu
        cpu, started = time.process_time(), time.perf_counter()
        bare()
        rounds.append((ours, time.perf_counter() - started, our_cpu, time.process_time() - cpu))
    ours, floor, our_cpu, floor_cpu = (
        [value * 1000 for value in each] for each in zip(*rounds[2:], strict=True)
    )
    print(f"{title} (target: at most {target} times as long)")
    for label, top, bottom in (
        ("median time", statistics.median(ours), statistics.median(floor)),
        ("best time", min(ours), min(floor)),
        ("CPU, with stores and the next spare", statistics.mean(our_cpu), statistics.mean(floor_cpu)),
    ):
        print(f"  {label:<38}{top:7.1f} ms /{bottom:6.1f} ms = {top / bottom:.2f}")


def _tree_cpu(gateway: Gateway) -> float:
    root, total = psutil.Process(gateway.process.pid), 0.0
    for process in (root, *root.children(recursive=True)):
        try:
            total += sum(process.cpu_times()[:4])
        except psutil.NoSuchProcess:
            continue
    return total
