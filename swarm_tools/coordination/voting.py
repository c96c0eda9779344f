"""The rules of a vote, decided from values alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from gateway.toolkit.feature import Caller, Json, ToolError, iso_time

type Rule = Literal["majority", "supermajority", "unanimous"]
type Status = Literal["open", "decided", "no_agreement", "no_quorum"]

_CARRIES: dict[Rule, Callable[[int, int], bool]] = {
    "majority": lambda votes, total: 2 * votes > total,
    "supermajority": lambda votes, total: 3 * votes >= 2 * total,
    "unanimous": lambda votes, total: votes == total,
}


class Ballot(msgspec.Struct, frozen=True):
    voter: str
    choice: str
    reason: str = ""
    late: bool = False
    """Cast after the outcome was certain: recorded, but not counted."""


class Proposal(msgspec.Struct, kw_only=True):
    id: str
    question: str
    options: list[str]
    rule: Rule
    quorum: int
    deadline: float
    proposer_id: str
    proposer: str
    seats: list[str]
    """The ids of those who have a vote. A seat's descendants share it."""
    is_public: bool = False
    """Anyone may vote, even a caller created since."""
    closes_at_quorum: bool = False
    team_id: str | None = None
    labels: set[str] = msgspec.field(default_factory=set)
    ballots: dict[str, Ballot] = msgspec.field(default_factory=dict)
    status: Status = "open"
    decision: str | None = None

    def seat_of(self, caller: Caller) -> str | None:
        if self.is_public:
            return public_seat(caller)
        return next((member.id for member in caller.lineage if member.id in self.seats), None)

    def cast(self, seat: str, ballot: Ballot, now: float) -> None:
        if earlier := self.ballots.get(seat):
            if earlier.choice == ballot.choice:
                return
            raise ToolError(
                f"{earlier.voter} has cast this vote, for {earlier.choice!r}. A vote is final, and is shared "
                "by a caller's windows and children. To reopen the question, propose it again.",
                "conflict",
            )
        if now >= self.deadline:
            raise ToolError(f"Voting closed at {iso_time(self.deadline)}. Propose it again.", "conflict")
        if seat not in self.seats:
            self.seats.append(seat)
        self.ballots[seat] = msgspec.structs.replace(ballot, late=self.status != "open")

    def settle(self, now: float) -> None:
        """Closes it if its outcome is certain or its time is up."""
        if self.status != "open":
            return
        cast, carries = len(self.ballots), _CARRIES[self.rule]
        leader, votes = max(self.tally.items(), key=lambda entry: entry[1])
        is_over = now >= self.deadline
        to_come = 0 if is_over else len(self.seats) - cast
        if cast >= self.quorum and carries(votes, cast if self.closes_at_quorum else cast + to_come):
            self.status, self.decision = "decided", leader
        elif is_over and cast < self.quorum:
            self.status = "no_quorum"
        elif not carries(votes + to_come, cast + to_come):
            self.status = "no_agreement"

    @property
    def tally(self) -> dict[str, int]:
        counts = Counter(ballot.choice for ballot in self.ballots.values() if not ballot.late)
        return {option: counts[option] for option in self.options}

    def shown(self) -> Json:
        ballots = [msgspec.structs.asdict(ballot) for ballot in self.ballots.values()]
        return {
            "id": self.id,
            "question": self.question,
            "proposer": self.proposer,
            "rule": self.rule,
            "quorum": self.quorum,
            "voters": len(self.seats),
            "deadline": iso_time(self.deadline),
            "status": self.status,
            "decision": self.decision,
            "tally": self.tally,
            "ballots": ballots,
            "dissent": [ballot for ballot in ballots if self.decision not in (None, ballot["choice"])],
        }


def public_seat(caller: Caller) -> str:
    return _line_of(caller)[0]


def seats_among(voters: Sequence[Caller]) -> list[str]:
    """One seat for each branch below the voters' nearest common ancestor, so that children buy no votes."""
    paths = [_line_of(voter) for voter in voters]
    depth = 0
    while all(len(path) > depth and path[depth] == paths[0][depth] for path in paths):
        depth += 1
    return list(dict.fromkeys(path[min(depth, len(path) - 1)] for path in paths))


def _line_of(caller: Caller) -> list[str]:
    """Its ancestry from the top. An agent that the local operator started stands for itself, as a token does."""
    line = [member for member in reversed(caller.identity.lineage) if member.kind != "window"]
    is_operators_own = line[0].kind == "operator" and len(line) > 1 and line[1].kind == "agent"
    return [member.id for member in line[is_operators_own:]]
