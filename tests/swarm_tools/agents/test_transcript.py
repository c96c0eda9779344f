import json

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from swarm_tools.agents.record import Turn
from swarm_tools.agents.runtimes import built_in
from swarm_tools.agents.settings import RuntimeSettings
from swarm_tools.agents.transcript import CHUNK, Transcript

PLAIN = RuntimeSettings(command="sh")
TURN = Turn(id="t", replica="r", messages=(), tokens_before=0, cost_before=0)


def read(runtime, data, cuts=(), turn=TURN):
    """As a gateway would that restarts after each look at the growing output."""
    outputs = []
    for size in [*sorted(cuts), None]:
        while chunk := data[turn.progress.offset : size][:CHUNK]:
            transcript = Transcript(runtime, turn, str)
            outputs += transcript.feed(chunk, is_last=size is None and len(chunk) < CHUNK)
            if transcript.progress == turn.progress:
                break
            turn = replace(turn, progress=transcript.progress)
    return [(output.type, output.text) for output in outputs], turn.progress


def lines(*messages):
    return "".join(f"{json.dumps(message)}\n" for message in messages).encode()


@given(st.lists(st.binary(max_size=30), max_size=8), st.lists(st.integers(0, 250), max_size=5))
def test_where_the_output_is_cut_makes_no_difference(parts, cuts):
    data = b"\n".join([*parts, b'{"type": "usage", "tokens": 5}', "é end".encode()])
    assert read(PLAIN, data, cuts) == read(PLAIN, data)
    assert read(PLAIN, data)[1].tokens == 5


def test_claudes_repeated_usage_counts_once_and_its_cost_is_cumulative():
    def block(content):
        return {
            "type": "assistant",
            "message": {"id": "m1", "usage": {"input_tokens": 70}, "content": [content]},
        }

    data = lines(
        block({"type": "text", "text": "Hi"}), block({"type": "tool_use", "name": "Bash", "input": {"x": 1}})
    )
    outputs, progress = read(built_in()["claude"], data)
    assert (outputs, progress.tokens) == ([("text", "Hi"), ("tool_call", "Bash")], 70)

    end = {
        "type": "result",
        "subtype": "success",
        "is_error": True,
        "result": "API Error",
        "total_cost_usd": 3,
    }
    _, progress = read(built_in()["claude"], data + lines(end), turn=replace(TURN, cost_before=1))
    assert (progress.cost, progress.failed, progress.complaint) == (2, True, "API Error")


def test_opencodes_error_fails_the_turn():
    error = {
        "type": "error",
        "sessionID": "s",
        "error": {"name": "APIError", "data": {"message": "No credit"}},
    }
    outputs, progress = read(built_in()["opencode"], lines(error))
    assert (outputs, progress.failed) == ([("error", "No credit")], True)


def test_a_session_id_cannot_become_an_option():
    assert (
        read(built_in()["codex"], lines({"type": "thread.started", "thread_id": "--yolo"}))[1].session is None
    )


def test_a_flood_and_an_endless_line_are_cut_and_say_so():
    outputs, _ = read(PLAIN, b"x" * (2 * CHUNK + 5) + b"\n" + b"line\n" * 5_000 + b"last")
    assert outputs[0] == ("log", "[a very long line is left out]")
    assert ("log", "[4,601 lines are left out]") in outputs
    assert outputs[-1] == ("text", "last")
