"""`epoch_report`: a member ends its tick, and may offer an answer."""

import time
from typing import Annotated

from pydantic import Field

from gateway.toolkit.feature import Call, Json, ToolError, new_id, tool
from swarm_tools.agents.locks import Locks
from swarm_tools.coordination.consensus import MAX_OPEN_FOR
from swarm_tools.coordination.presence import log_report
from swarm_tools.coordination.proposals import Proposals
from swarm_tools.coordination.teams import Teams
from swarm_tools.coordination.voting import Ballot, Proposal
from swarm_tools.epochs.driver import Driver
from swarm_tools.epochs.epoch import Epoch, Member, Tick
from swarm_tools.epochs.store import Epochs, Report

Text = Annotated[str, Field(min_length=1, max_length=16_000)]


@tool(roles=["agent"], aliases={"summary": "text", "report": "text", "message": "text"})
async def epoch_report(
    call: Call,
    text: Annotated[Text | None, "What you did and found, and what should come next."] = None,
    answer: Annotated[Text | None, "Only if the objective is answered: the answer, to be voted on."] = None,
    tick: Annotated[int | None, "The tick that you were woken for."] = None,
) -> Json:
    """Ends your part in your epoch's current tick. Call it last; you are woken for the next tick."""
    host, epochs = call.host, call.use(Epochs)
    epoch, member = await _membership(call)
    number, text = _open_tick(epoch, tick).number, text or answer or "Nothing to report."
    vote = await _offer(call, epoch, member, host.masker.text(answer)) if answer else None
    await epochs.save_report(epoch.id, Report(number, member.name, member.role, text, time.time()))

    def record(latest: Epoch) -> None:
        reported = _open_tick(latest, number).reported
        if member.id not in reported:
            reported.append(member.id)
        latest.labels |= host.seen.of(call.caller)

    epoch = await epochs.change(epoch.id, record)
    call.use(Driver).nudge(epoch.id)
    await log_report(call, f"Tick {number}: {text}")
    waiting = [other.name for other in epoch.members if other.id not in epoch.ticks[-1].reported]
    taken: Json = {"epoch": epoch.name, "tick": number, "waiting_for": waiting}
    if vote:
        await host.seen.add(call.caller, vote.labels)
        taken["proposal"] = vote.shown()
    return taken


async def _membership(call: Call) -> tuple[Epoch, Member]:
    membership = call.use(Teams).membership(call.caller)
    # A member's windows speak for it, but its children do not.
    if membership is None or membership[1].identity != call.caller.identity:
        raise ToolError(
            "You are not a member of a running epoch. To log progress, use fracta_report.", "not_found"
        )
    epoch = await call.use(Epochs).get(membership[0].id)
    return epoch, next(member for member in epoch.members if member.id == membership[1].id)


def _open_tick(epoch: Epoch, number: int | None) -> Tick:
    tick = epoch.current
    if epoch.has_ended or tick is None or tick.closed is not None or number not in (None, tick.number):
        which = "no tick" if number is None else f"no tick {number}"
        raise ToolError(
            f"{epoch.name} has {which} under way, so the report was not taken. Give it when you are next woken.",
            "conflict",
        )
    return tick


async def _offer(call: Call, epoch: Epoch, member: Member, answer: str) -> Proposal:
    """Votes for the answer, having first proposed it unless another member has."""
    proposals, epochs, caller = call.use(Proposals), call.use(Epochs), call.caller.owner
    async with call.use(Locks).held(f"{epoch.id}-answers"):
        offered = (await epochs.get(epoch.id)).offered
        same = [await proposals.get(key) for key, text in offered.items() if text == answer]
        proposal = next((found for found in same if found.status == "open" or found.decision == "yes"), None)
        if proposal is None:
            proposal = new = _proposal(call, epoch, answer)
            await proposals.open(new, caller, new.seats)
            await epochs.change(epoch.id, lambda latest: latest.offered.update({new.id: answer}))
    return await proposals.vote(proposal.id, call.caller, member.id, Ballot(caller.name, "yes"))


def _proposal(call: Call, epoch: Epoch, answer: str) -> Proposal:
    return Proposal(
        id=new_id("proposal"),
        question=f"Does this answer the objective? {answer}",
        options=["yes", "no"],
        rule=epoch.rule,
        quorum=len(epoch.members) // 2 + 1,
        deadline=time.time() + MAX_OPEN_FOR,
        proposer_id=call.caller.owner.id,
        proposer=call.caller.owner.name,
        seats=[member.id for member in epoch.members],
        team_id=epoch.id,
        labels=set(call.host.seen.of(call.caller)),
    )
