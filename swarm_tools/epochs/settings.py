"""The `divergence` section, the epoch roles, and what a role may say about epochs and divergence."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from gateway.toolkit.feature import Duration, Section, Tidy
from gateway.toolkit.files import read_yaml

WARN, ALERT, PAUSE = 1, 2, 3
"""The steps of escalation, as multiples of an allowance."""


class DivergenceSettings(Tidy):
    """Reaching an allowance warns the agent, twice it raises an alert, and three times it pauses the agent."""

    repeats: int = Field(default=10, ge=2)
    """Calls in a row that only repeat recent ones."""
    failures: int = Field(default=10, ge=2)
    """Errors and refusals in a row."""
    silence: Duration = Field(default=15 * 60, gt=0)
    """How long a running agent makes no call and prints nothing."""
    tokens: int = Field(default=10_000_000, ge=1)
    """Tokens that one agent uses within `spend_window`."""
    cost: float = Field(default=20, gt=0)
    """Dollars that one agent spends within `spend_window`."""
    spend_window: Duration = Field(default=10 * 60, gt=0)
    """The time over which spending is summed."""
    worse_ticks: int = Field(default=1, ge=1)
    """Ticks in a row in which an epoch scores worse than its best."""
    polling: list[str] = Field(default=[])
    """Patterns of further tools that agents are meant to call again and again."""


DIVERGENCE = Section(
    "divergence", DivergenceSettings, DivergenceSettings, "When a caller or an epoch counts as going astray."
)

ON_DIVERGENCE: Section[str] = Section(
    "on_divergence",
    Literal["auto", "pause", "alert", "ignore"],
    lambda: "auto",
    "How far escalation goes. `auto` pauses spawned agents and epoch members, and stops at an alert for others.",
)

EPOCH_BRIEF: Section[str] = Section(
    "epoch_brief", str, str, "What an epoch tells a member that has this role."
)


def epoch_roles() -> dict[str, Any]:
    roles: dict[str, Any] = read_yaml(Path(__file__).with_name("roles.yaml")).data
    return roles
