import itertools
from datetime import UTC, datetime

import pytest

from gateway.toolkit.files import ToolError
from strategies.schedules.schedule import tick
from tests.harness import eventually
from tests.strategies.authors import write

WINDOW = {"start": {"type": "timestamp"}, "end": {"type": "timestamp"}}
EVERY_SECOND = {"cron": "* * * * * *", "params": {"start": "{{last_run}}", "end": "{{now}}"}}


def receipts(client, name):
    runs = client.call("strategy_runs", name=name, limit=100)["runs"]
    return [
        client.call("strategy_receipt", run_id=run["run_id"])
        for run in runs[::-1]
        if run["status"] in ("complete", "error")
    ]


def test_windows_abut_never_overlap_and_wait_out_a_failure(engine, analyst):
    body = """
        import time
        rows = ctx.mcp.call_tool("logs.read", {"path": "late.jsonl"})["rows"]
        ctx.state["runs"] = ctx.state.get("runs", 0) + 1
        time.sleep(1.1 if ctx.state["runs"] == 1 else 0)
        return {"rows": rows if ctx.state["runs"] == 1 else []}
    """
    write(engine.project, "watch", body, params=WINDOW)
    owner = engine.caller("watcher", "analyst")
    owner.call("schedule_create", name="watch", alert="critical", to="watcher", **EVERY_SECOND)
    assert "Schedule watch failed" in owner.call("fracta_inbox", wait=30)["messages"][0]["message"]
    (engine.project / "data/late.jsonl").write_text('{"finding": "x"}')
    eventually(lambda: sum(each["status"] == "complete" for each in receipts(owner, "watch")) >= 2, 60)
    assert analyst.call("schedule_list") == {"schedules": []}
    owner.call("schedule_delete", name="watch")
    runs = receipts(owner, "watch")
    assert runs[0]["status"] == "error"
    for before, after in itertools.pairwise(runs):
        assert (
            after["params"]["start"] == before["params"]["end" if before["status"] == "complete" else "start"]
        )
        gap = datetime.fromisoformat(after["started"]) - datetime.fromisoformat(before["started"])
        assert gap.total_seconds() * 1000 >= before["duration_ms"]
    found = [each["message"] for each in owner.call("fracta_inbox")["messages"] if "found" in each["message"]]
    assert len(found) == 1
    assert '[{"finding": "x"}]' in found[0]
    assert "Schedule watch found 1 row" in str(engine.call("alert_list", level="critical"))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"cron": "61 * * * *"}, "not a cron expression"),
        ({"timezone": "Mars/Olympus"}, "not a time zone"),
        ({"params": {"start": "{{yesterday}}"}}, "but not 'yesterday'"),
        ({"params": {"begin": "{{now}}"}}, "'begin' is not one of its parameters"),
        ({"to": "nobody-at-all"}, "no caller"),
    ],
)
def test_a_bad_schedule_is_refused_when_made(engine, analyst, change, complaint):
    write(engine.project, "unscheduled", "return 1", params=WINDOW)
    with pytest.raises(ToolError, match=complaint):
        analyst.call("schedule_create", name="unscheduled", **EVERY_SECOND | change)


def test_ticks_follow_the_zones_clock_across_a_change_of_time():
    before = datetime(2025, 3, 29, 8, tzinfo=UTC)
    assert tick("0 9 * * *", "Europe/Paris", before) == datetime(2025, 3, 30, 7, tzinfo=UTC)
    assert tick("0 9 * * *", "Europe/Paris", before, backwards=True) == before
