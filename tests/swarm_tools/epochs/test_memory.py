import pytest

from swarm_tools.epochs.memory import is_alike

SUMMARY = (
    "Objective: Why does the checkout service time out?\nEnded by: vote, after 2 ticks.\nAnswer: The pool."
)


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        ("Find the cause of timeouts at Checkout.", True),
        ("Why does the nightly backup skip some buckets?", False),
        ("Answer the objective after the vote has ended.", False),
    ],
)
def test_common_words_and_the_summarys_own_make_no_likeness(objective, expected):
    assert is_alike(objective, SUMMARY) is expected
