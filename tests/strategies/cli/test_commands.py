import csv
import io
import json

import pyarrow.parquet
import pytest

from gateway.toolkit.files import ToolError
from strategies.cli.formats import emit
from tests.harness import Gateway
from tests.strategies.authors import EVENTS, contract, program, write

ROWS = [{"text": '=cmd|"x",\ny', "n": -5, "big": 2**70}, {"text": "é", "n": None, "big": 1}]


def test_a_new_strategy_and_the_library_are_tested_with_no_gateway(tmp_path):
    project = Gateway(tmp_path)
    project.cli("strategy", "new", "2nd-try")
    case = project.project / "strategies/2nd-try/tests/example.yaml"
    case.with_name("wrong.yaml").write_text(case.read_text().replace("events: 2}", "events: 9}"))
    done = project.cli("strategy", "test", "2nd-try", "event_correlation", "--json", check=False)
    failed = [each for each in json.loads(done.stdout)["cases"] if not each["passed"]]
    assert [(each["case"], each["problems"]) for each in failed] == [
        ("wrong", ["result.rows[0].events: expected 9, got 2"])
    ]
    assert (done.returncode, done.stderr) == (1, "Error: 1 of 4 test cases failed.\n")
    assert not project.home.exists()


def test_run_reads_parameters_as_their_types_and_replay_confirms_it(engine):
    write(
        engine.project,
        "typed",
        "return ctx.params",
        params={"n": {"type": "int"}, "id": {}, "tags": {"type": "list"}},
    )
    answer = json.loads(
        engine.cli("run", "typed", "-p", "n=7", "-p", "id=007", "-p", "tags=a,b", "--json").stdout
    )
    assert answer["result"] == {"n": 7, "id": "007", "tags": ["a", "b"]}
    assert engine.cli("replay", answer["run_id"]).stdout == f"identical: {answer['digest']}\n"


def test_run_fails_with_the_remedy_when_nothing_is_bound(engine):
    write(engine.project, "unbound", "return 1", requires={"tables": EVENTS})
    done = engine.cli("run", "unbound", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "fracta strategy bind unbound" in done.stderr


def test_export_leaves_out_the_binding_and_recorded_data(engine, tmp_path):
    engine.call(
        "strategy_create",
        name="leaving",
        contract=contract("leaving"),
        code=program("return 1"),
        tests=[{"expect": 1}],
        binding={"source_bindings": {}},
        files={"tests/recorded/rows.jsonl": "{}"},
    )
    assert engine.cli("strategy", "test", "leaving").stdout == "leaving, case cases[1]: passed\n"
    engine.cli("strategy", "export", "leaving", tmp_path)
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")}
    assert written == {"contract.yaml", "strategy.py", "tests/cases.yaml"}


def test_csv_keeps_text_as_text_and_parquet_loses_no_digit(tmp_path):
    answer = {"result": {"count": 2, "rows": ROWS}}
    emit(answer, "csv", tmp_path / "out.csv", None)
    lines = list(csv.reader(io.StringIO((tmp_path / "out.csv").read_text())))
    assert lines == [["text", "n", "big"], ['\'=cmd|"x",\ny', "-5", str(2**70)], ["é", "", "1"]]
    emit(answer, "parquet", tmp_path / "out.parquet", None)
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == [
        row | {"big": str(row["big"])} for row in ROWS
    ]
    with pytest.raises(ToolError, match=r"no list 'count'\. It has: rows"):
        emit(answer, "csv", None, "count")
