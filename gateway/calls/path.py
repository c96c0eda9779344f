"""The one path: identify, authorize, limit, record, dispatch, scrub, record the outcome."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redis import RedisError

from gateway.access.policy import facts_of
from gateway.calls.builtin import BuiltinTool
from gateway.calls.call import Call, Missing, Outcome
from gateway.calls.reply import Reply
from gateway.errors import Refusal, ToolError, Unauthenticated, UnknownTool
from gateway.features import Feature
from gateway.wire.case import lookalike_argument

if TYPE_CHECKING:
    from gateway.host import Host

log = logging.getLogger(__name__)


class CallPath:
    def __init__(self, host: "Host", features: Sequence[Feature]) -> None:
        self._host = host
        guards = sorted(
            (guard for feature in features for guard in feature.guards), key=lambda guard: guard.order
        )
        self._guards = [guard.check for guard in guards]
        self._filters = [step for feature in features for step in feature.filters]
        self._observers = [observer for feature in features for observer in feature.observers]
        self._running: dict[Call, asyncio.Task[Any] | None] = {}
        self._interrupted: dict[Call, Refusal] = {}

    @property
    def running(self) -> list[Call]:
        return list(self._running)

    async def run(self, call: Call) -> Reply:
        """Raises `Refusal` if the call was not dispatched. Any later failure is a failed `Reply`."""
        task = self._running[call] = asyncio.current_task()
        try:
            await self._admit(call)
            return await self._perform(call)
        except asyncio.CancelledError:
            if call in self._interrupted and task and not task.uncancel():
                raise self._interrupted[call] from None
            raise
        finally:
            del self._running[call]
            self._interrupted.pop(call, None)

    def refuse(self, call: Call, refusal: Refusal, outcome: Outcome = "denied") -> None:
        """Records a call that goes no further."""
        if call.decision != "ask":
            call.decision, call.rule = "deny", refusal.rule
        call.refusal = refusal
        self._conclude(call, outcome, dispatched=False)

    def interrupt_barred(self) -> None:
        """Ends the calls of whoever has been revoked or blocked, or has expired."""
        ended = {self._running[call] for call in self._interrupted}
        for call, task in self._running.items():
            # Calls nest within a task, and the outermost comes first.
            if task and task not in ended and (refusal := self._bar(call)):
                self._interrupted[call] = refusal
                ended.add(task)
                task.cancel()

    async def _admit(self, call: Call) -> None:
        try:
            self._identify(call)
            self._authorize(call)
            for guard in self._guards:
                if (waiting := guard(call)) is not None:
                    await waiting
                    self._identify(call)
            if call.decision == "ask" and call.approved_by is None:
                raise Refusal("This call needs a person's approval, and got none.", rule=call.rule)
            self._host.audit.start(call)
        except Refusal as refusal:
            self.refuse(call, refusal)
            raise
        except asyncio.CancelledError:
            self.refuse(call, Refusal("The caller gave up.", rule="cancelled before dispatch"), "cancelled")
            raise
        except Exception as error:  # noqa: BLE001 - a broken guard denies
            problem = _as_problem(call, error)
            broken = Refusal(str(problem), problem.kind, rule="a guard failed")
            self.refuse(call, broken)
            raise broken from None

    def _identify(self, call: Call) -> None:
        if self._host.mirror.is_stale:
            message = "The state store is unreachable, so rights cannot be checked. Try again shortly."
            raise Refusal(message, "unavailable", rule="state store unreachable", retry_after=5)
        if refusal := self._bar(call):
            raise refusal

    def _bar(self, call: Call) -> Refusal | None:
        if reason := self._host.callers.bar(call.caller):
            return Unauthenticated(
                f"Access for {call.caller.name} is {reason}. Ask an operator.", rule=reason
            )
        return None

    def _authorize(self, call: Call) -> None:
        policy, tool = self._host.policy, call.tool
        call.policy_version = policy.version
        if isinstance(tool, Missing):
            raise UnknownTool(tool.name, rule=f"no such {tool.noun}", noun=tool.noun)
        if isinstance(tool, BuiltinTool):
            call.arguments = tool.normalize(call.arguments)
        verdict = policy.verdict(call.caller, tool.name)
        decision = verdict.decision or verdict.given(
            facts_of(call.caller, self._host.seen.of(call.caller), tool.facts, call.arguments)
        )
        call.decision, call.rule = decision.effect, decision.rule
        if decision.hidden:
            raise UnknownTool(tool.name, rule=decision.rule, noun=tool.noun)
        if decision.effect == "deny":
            why = f"({decision.rule})" + (f": {decision.reason.rstrip('.')}" if decision.reason else "")
            message = f"Policy denies this call {why}. Change the arguments, or ask an operator."
            raise Refusal(message, rule=decision.rule)
        if verdict.decision is None and tool.is_backend:
            _refuse_lookalikes(call)

    async def _perform(self, call: Call) -> Reply:
        outcome: Outcome = "cancelled"
        try:
            try:
                if call.tool.labels:
                    # Before dispatch, since progress and log messages carry data too.
                    await self._host.seen.add(call.caller, call.tool.labels)
                reply = self._scrub(call, await call.tool.dispatch(call))
                for step in self._filters:
                    if (replacement := step(call, reply)) is not None:
                        reply = await replacement
                outcome = _outcome(reply)
            except Exception as error:  # noqa: BLE001 - the request boundary
                reply = self._scrub(call, Reply.failure(call.tool.name, _as_problem(call, error)))
                outcome = _outcome(reply)
            reply.call_id = call.id
            call.reply = reply
            return reply
        finally:
            self._conclude(call, outcome, dispatched=True)

    def _scrub(self, call: Call, reply: Reply) -> Reply:
        masker = self._host.masker
        if call.tool.secret_result or (body := masker.json(reply.body)) is reply.body:
            return reply
        problem = reply.problem and ToolError(masker.text(str(reply.problem)), reply.problem.kind)
        return Reply(body, is_protocol_error=reply.is_protocol_error, problem=problem)

    def _conclude(self, call: Call, outcome: Outcome, *, dispatched: bool) -> None:
        call.outcome, call.duration_ms = outcome, round((time.time() - call.started) * 1000, 3)
        try:
            self._host.audit.end(call) if dispatched else self._host.audit.refused(call)
        except OSError as error:
            log.error("The outcome of %s was not recorded: %s", call.id, error)
        for observer in self._observers:
            try:
                observer(call)
            except Exception:
                log.exception("An observer of %s failed", call.id)


def _refuse_lookalikes(call: Call) -> None:
    """A condition has judged `index`, and the backend might read `Index`."""
    if pair := lookalike_argument(call.arguments, call.tool.definition.get("inputSchema")):
        call.decision = "deny"
        message = f"The argument {pair[0]!r} could be taken for {pair[1]!r}. Spell it as the schema does."
        raise Refusal(message, "invalid", rule="argument in another case")


def _outcome(reply: Reply) -> Outcome:
    if reply.is_error:
        return "timeout" if reply.problem and reply.problem.kind == "timeout" else "error"
    return "input_required" if reply.wants_input else "ok"


def _as_problem(call: Call, error: Exception) -> ToolError:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolError):
        return error
    if isinstance(error, RedisError):
        log.warning("%s (%s): %s: %s", call.tool.name, call.id, type(error).__name__, error)
        return ToolError("A store did not answer as expected. Try again shortly.", "unavailable")
    log.error("%s (%s) raised", call.tool.name, call.id, exc_info=error)
    return ToolError(
        f"The gateway met an internal error. Its log has the details, under {call.id}.", "failed"
    )
