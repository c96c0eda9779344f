"""`epoch_create`: checks the plan, recruits the members, and leaves nothing behind if that fails."""

import contextlib
import time
from collections.abc import Sequence
from typing import Annotated

import msgspec
from pydantic import BeforeValidator, Field

from gateway.toolkit.feature import Call, Duration, Json, ToolError, new_id, tool
from gateway.toolkit.files import suggestion
from swarm_tools.agents.settings import COMMANDS
from swarm_tools.agents.workspaces import Workspaces
from swarm_tools.coordination.names import caller_named
from swarm_tools.coordination.teams import Teams
from swarm_tools.coordination.voting import Rule
from swarm_tools.epochs import memory
from swarm_tools.epochs.briefs import opening_brief
from swarm_tools.epochs.control import apply_action
from swarm_tools.epochs.epoch import Epoch, Limits, Member, Scoring
from swarm_tools.epochs.plan import DEFAULT_ROLES, Budget, MemberPlan, Metric, Name, arrange, listed_members
from swarm_tools.epochs.settings import EPOCH_BRIEF
from swarm_tools.epochs.store import Epochs
from swarm_tools.epochs.views import shown_epoch

MAX_TICK_TIMEOUT = 7 * 24 * 3600


@tool(open_world=True)
async def epoch_create(
    call: Call,
    objective: Annotated[str, Field(min_length=1, max_length=16_000)],
    agents: Annotated[
        list[MemberPlan] | None,
        Field(min_length=1),
        BeforeValidator(listed_members),
        "The members. A role's name alone will do. By default an explorer, a critic and a synthesizer.",
    ] = None,
    name: Name | None = None,
    runtime: Annotated[str | None, "For members that name none."] = None,
    max_ticks: Annotated[int, Field(ge=1, le=1_000)] = 10,
    tick_timeout: Annotated[Duration, "How long a tick waits for reports."] = 900,
    budget: Budget | None = None,
    metric: Annotated[Metric | None, "Scores each tick."] = None,
    rule: Annotated[Rule, "How many members must accept an answer."] = "majority",
    start: Annotated[bool, "Starts it at once, as epoch_control would."] = False,
) -> Json:
    """Creates an epoch: a tree of agents that pursue one objective in ticks, until its metric converges, they
    vote that it is answered, or a limit is reached. Spawning its members needs the right to fracta_spawn.
    """
    if not objective.strip():
        raise ToolError("`objective` is empty. Say what the members should find out or achieve.")
    if not 0 < tick_timeout <= MAX_TICK_TIMEOUT:
        raise ToolError("`tick_timeout` should be above 0 and at most 7 days. Write one such as 15m.")
    agents = agents or [MemberPlan(role=role) for role in DEFAULT_ROLES]
    plans = arrange([_enlisting_if_named(call, plan) for plan in agents])
    await _check_members(call, plans)
    if metric:
        metric = await _checked_metric(call, metric, plans)
    epochs, epoch_id = call.use(Epochs), new_id("epoch")
    name = await epochs.reserve(name, epoch_id)
    names = {plan.name: plan.caller or f"{name}-{plan.name}" for plan in plans}
    scoring = metric.model_dump(exclude={"name"}) | {"member": names.get(metric.member)} if metric else None
    epoch = Epoch(
        id=epoch_id,
        name=name,
        objective=call.host.masker.text(objective),
        creator_id=call.caller.owner.id,
        created=time.time(),
        members=[],
        max_ticks=max_ticks,
        tick_timeout=tick_timeout,
        budget=Limits(**budget.model_dump()) if budget else Limits(),
        metric=msgspec.convert(scoring, Scoring) if scoring else None,
        rule=rule,
        labels=set(call.host.seen.of(call.caller)),
    )
    await _populate(call, epoch, plans, names, runtime)
    return await shown_epoch(call, await apply_action(call.host, epoch, "start") if start else epoch)


def _enlisting_if_named(call: Call, plan: MemberPlan) -> MemberPlan:
    """A bare word is a role, or else a caller."""
    is_bare = plan.model_dump(exclude_defaults=True).keys() == {"role"}
    if is_bare and plan.role not in call.host.policy.roles and call.host.callers.named(plan.role):
        return MemberPlan(caller=plan.role)
    return plan


async def _check_members(call: Call, plans: Sequence[MemberPlan]) -> None:
    roles = call.host.policy.roles
    for plan in plans:
        if plan.role not in roles:
            raise ToolError(
                f"There is no role {plan.role[:100]!r}. {suggestion(plan.role, roles)}", "not_found"
            )
        if not plan.caller:
            continue
        caller = caller_named(call.host, plan.caller)
        # An epoch may pause a member and undo its work.
        if (
            call.caller.descends_from(caller.id)
            or caller.kind == "operator"
            or not call.caller.may_manage(caller)
        ):
            raise ToolError(f"Only its ancestors and other operators may enlist {caller.name}.", "forbidden")
        membership = call.use(Teams).membership(caller)
        if (
            membership
            and membership[1] == caller
            and not (await call.use(Epochs).get(membership[0].id)).has_ended
        ):
            raise ToolError(
                f"{caller.name} is in the epoch {membership[0].name}. Stop that first.", "conflict"
            )


async def _checked_metric(call: Call, metric: Metric, plans: Sequence[MemberPlan]) -> Metric:
    if metric.name:
        source = "command" if metric.name in call.host.settings[COMMANDS] else "strategy"
        metric = metric.model_copy(update={source: metric.name})
    spawned = [str(plan.name) for plan in plans if not plan.caller]
    if metric.member and metric.member not in spawned:
        problem = f"`metric.member` is no spawned member: {metric.member[:100]!r}."
        raise ToolError(f"{problem} {suggestion(metric.member, spawned)}")
    if metric.command:
        call.use(Workspaces).declared(metric.command)
    else:
        await call.invoke("strategy_describe", name=metric.strategy)
    return metric


async def _populate(
    call: Call, epoch: Epoch, plans: Sequence[MemberPlan], names: dict[str | None, str], runtime: str | None
) -> None:
    epochs, briefs = call.use(Epochs), {}
    try:
        recalled = await memory.recall(call, epoch.objective)
        for plan in plans:
            name, duties = (
                names[plan.name],
                [call.host.policy.role_option(plan.role, EPOCH_BRIEF) or "", plan.brief],
            )
            brief = opening_brief(epoch, name, plan.role, duties, recalled)
            if not plan.caller:
                options = {"runtime": plan.runtime or runtime, "model": plan.model, "role": plan.role}
                await call.invoke("fracta_spawn", task=name, brief=brief, start=False, **options)
            caller = caller_named(call.host, name)
            parent = names.get(plan.parent)
            epoch.members.append(
                Member(id=caller.id, name=name, role=plan.role, parent=parent, spawned=not plan.caller)
            )
            briefs[caller.id] = brief
        await epochs.add(epoch, briefs)
    except BaseException:
        await epochs.release(epoch.name)
        for member in (member for member in epoch.members if member.spawned):
            with contextlib.suppress(ToolError):
                await call.host.invoke(call.host.system, "fracta_kill", name=member.name, remove=True)
        raise
