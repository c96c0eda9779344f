"""The tools that put a question to a vote."""

import time
from typing import Annotated

from pydantic import BeforeValidator, Field

from gateway.toolkit.feature import Call, Duration, Json, ToolError, new_id, tool
from gateway.toolkit.files import suggestion
from swarm_tools.coordination.names import caller_named, everyone
from swarm_tools.coordination.proposals import Proposals
from swarm_tools.coordination.teams import Teams
from swarm_tools.coordination.voting import Ballot, Proposal, Rule, public_seat, seats_among

MAX_OPEN_FOR = 30 * 24 * 3600


def _as_option(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) if isinstance(value, int | float) else value


Option = Annotated[str, Field(max_length=200), BeforeValidator(_as_option)]


@tool(roles=["agent"])
async def fracta_propose(
    call: Call,
    question: Annotated[str, Field(min_length=1, max_length=4_000)],
    options: Annotated[list[Option] | None, Field(max_length=20), "By default, yes and no."] = None,
    rule: Rule = "majority",
    voters: Annotated[list[str] | None, "Names. By default your epoch, or else everyone."] = None,
    quorum: Annotated[int | None, Field(ge=1), "Ballots needed. By default, over half the voters."] = None,
    deadline: Annotated[Duration, "Seconds from now."] = 600,
) -> Json:
    """Puts a question to a vote and mails the voters, who answer with fracta_vote. Vote yourself, too.
    Windows and spawned children share their parent's one vote.
    """
    if not 0 < deadline <= MAX_OPEN_FOR:
        raise ToolError("`deadline` is a time from now, above 0 and at most 30 days. Write one such as 10m.")
    host, proposer = call.host, call.caller.owner
    membership = call.use(Teams).membership(call.caller)
    team = membership[0] if membership and not voters else None
    is_public = not (team or voters)
    named = [caller_named(host, name) for name in voters or ()]
    seats = list(team.members) if team else seats_among(named) if named else _public_seats(call)
    if quorum and quorum > len(seats):
        raise ToolError(f"`quorum` is {quorum}, but there are only {len(seats)} votes to cast. Lower it.")
    proposal = Proposal(
        id=new_id("proposal"),
        question=host.masker.text(question),
        options=_checked(options or ["yes", "no"]),
        rule=rule,
        quorum=quorum or len(seats) // 2 + 1,
        deadline=time.time() + deadline,
        proposer_id=proposer.id,
        proposer=proposer.name,
        seats=seats,
        is_public=is_public,
        # Most tokens on a gateway are not listening, so waiting for all of them would mean the deadline.
        closes_at_quorum=is_public and quorum is not None,
        team_id=team.id if team else None,
        labels=set(host.seen.of(call.caller)),
    )
    await call.use(Proposals).open(proposal, proposer, [voter.id for voter in named] or seats)
    return proposal.shown()


@tool(
    roles=["agent"],
    aliases=dict.fromkeys(("id", "proposal_id"), "proposal")
    | dict.fromkeys(("option", "ballot", "vote"), "choice"),
)
async def fracta_vote(
    call: Call,
    proposal: Annotated[str | None, "Its id. Leave it out to list the open ones."] = None,
    choice: Annotated[Option | None, "Leave it out to see the tally."] = None,
    reason: Annotated[str, Field(max_length=2_000)] = "",
) -> Json:
    """Casts your final vote on a proposal. Returns the tally, and any decision and dissent."""
    proposals = call.use(Proposals)
    if proposal is None and choice is not None:
        raise ToolError("`proposal` is required with a `choice`. Call with no arguments to list them.")
    if proposal is None:
        visible = [found for found in await proposals.all_open() if _may_see(call, found)]
        return {"proposals": [await _shown(call, found) for found in visible]}
    found = await proposals.get(proposal)
    seat = found.seat_of(call.caller)
    if choice is None and _may_see(call, found):
        return await _shown(call, found)
    if choice is None or seat is None:
        raise ToolError(f"You are not among the voters on this proposal. Mail {found.proposer}.", "forbidden")
    ballot = Ballot(call.caller.owner.name, _option(found, choice), call.host.masker.text(reason))
    return await _shown(call, await proposals.vote(found.id, call.caller, seat, ballot))


def _public_seats(call: Call) -> list[str]:
    host = call.host
    able = (
        caller
        for caller in everyone(host)
        if caller.identity.kind != "operator"
        and not host.callers.bar(caller)
        and host.policy.lists(caller, "fracta_vote")
    )
    return list(dict.fromkeys(public_seat(caller) for caller in (call.caller, *able)))


def _checked(options: list[str]) -> list[str]:
    options = [option.strip() for option in options]
    if len(options) < 2 or not all(options) or len({option.casefold() for option in options}) < len(options):
        raise ToolError("`options` needs two or more choices, none empty and no two alike.")
    return options


def _option(proposal: Proposal, choice: str) -> str:
    for option in proposal.options:
        if option.casefold() == choice.strip().casefold():
            return option
    raise ToolError(f"{choice[:100]!r} is not an option. {suggestion(choice, proposal.options)}")


def _may_see(call: Call, proposal: Proposal) -> bool:
    proposer = call.host.callers.get(proposal.proposer_id)
    return bool(proposal.seat_of(call.caller) or (proposer and call.caller.may_manage(proposer)))


async def _shown(call: Call, proposal: Proposal) -> Json:
    await call.host.seen.add(call.caller, proposal.labels)
    return proposal.shown()
