"""An agent's work against the branch that it is meant for: shown, merged, or found to be unmerged."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from gateway.toolkit.feature import Call, Json, ToolError
from swarm_tools.agents import changes, merge_checks
from swarm_tools.agents.copies import copied
from swarm_tools.agents.locks import Locks
from swarm_tools.agents.record import Agent, Workspace
from swarm_tools.agents.roster import Roster
from swarm_tools.agents.settings import COMMANDS
from swarm_tools.agents.shell import Git, listed, readable
from swarm_tools.agents.workspaces import Workspaces


class Merger:
    """The target is the user's current branch; for a spawned agent with a worktree, its own."""

    def __init__(self, call: Call, agent: Agent) -> None:
        self._call, self._agent, self._workspaces = call, agent, call.use(Workspaces)
        asker = call.use(Roster).by_caller(call.caller.identity.id)
        self._asker = asker if asker and asker.workspace.branch and asker.name != agent.name else None
        self._target = self._workspaces.git(self._asker.workspace if self._asker else None)

    async def span(self) -> tuple[Git, str, str]:
        """From where its unmerged work begins to its files as they are now."""
        workspace = self._agent.workspace
        git = self._workspaces.git(workspace)
        now = await self._workspaces.snapshot(self._agent)
        if not workspace.branch:
            return git, await git("rev-list", "--max-parents=0", "HEAD"), now
        head = await self._target("rev-parse", "HEAD")
        return git, await git.ask("merge-base", head, "HEAD") or head, now

    async def unmerged(self) -> str | None:
        """What would be lost with its workspace, if anything."""
        workspace, present = self._agent.workspace, Path(self._agent.workspace.path).is_dir()
        if present:
            await self._workspaces.checkpoint(self._agent, "Changes made since its last turn")
            if loose := await self._workspaces.history(self._agent).uncommitted():
                return f"files that git cannot keep ({listed(loose)})"
        if not workspace.branch:
            files = await changes.changed_files(*await self.span()) if present else []
            return f"files ({listed([file.path for file in files])})" if files else None
        # Either may be missing: the branch if it was deleted by hand, and HEAD on a branch with no commit.
        span = ("--ignore-missing", f"refs/heads/{workspace.branch}", "--not", "HEAD", "--")
        count = await self._target("rev-list", "--count", *span)
        return f"unmerged commits on {workspace.branch} ({count})" if count != "0" else None

    async def merge(self, checks: Sequence[str]) -> Json:
        """Merges in a scratch worktree, so that the target changes in one step or not at all."""
        agent, target = self._agent, self._target
        if not agent.workspace.branch:
            raise ToolError(
                f"{agent.name} works in a plain directory. Its files are in {agent.workspace.path}."
            )
        async with self._call.use(Locks).held("merge"):
            tip = await self._tip()
            branch, head = await self._clean_target()
            result = {"name": agent.name, "into": branch, "checks": list(checks)}
            if await target.ask("merge-base", "--is-ancestor", tip, head) is not None:
                return result | {"merged": False, "commit": head, "files": [], "checks": []}
            async with self._workspaces.scratch(head) as scratch:
                commit = await self._merge_in(scratch, tip, branch)
                for check in checks:
                    await self._check(check, scratch, head, commit)
                await asyncio.shield(self._advance(branch, head, commit))
            files = await changes.changed_files(target, head, commit)
            return result | {"merged": True, "commit": commit, "files": [file.path for file in files]}

    async def _tip(self) -> str:
        agent = self._call.use(Roster)[self._agent.name]
        if agent.is_active:
            raise ToolError(
                f"{agent.name} is {agent.status}. Wait for it, or kill it, and then merge.", "conflict"
            )
        if self._asker:
            await self._workspaces.checkpoint(self._asker, f"Work before merging {agent.name}")
        if Path(agent.workspace.path).is_dir():
            return await self._workspaces.checkpoint(agent, "Changes made since its last turn")
        return await self._target("rev-parse", "--verify", f"refs/heads/{agent.workspace.branch}")

    async def _clean_target(self) -> tuple[str, str]:
        branch = await self._target.ask("symbolic-ref", "--quiet", "--short", "HEAD")
        if branch is None:
            raise ToolError(
                "No branch is checked out, so there is none to merge into. Switch to one.", "conflict"
            )
        status = await self._target.paths("status", "--porcelain", "--no-renames", "--untracked-files=no")
        if dirty := [entry[3:] for entry in status]:
            raise _refusal(f"{branch} has uncommitted changes in", dirty, "Commit or stash them")
        return branch, await self._target("rev-parse", "HEAD")

    async def _merge_in(self, scratch: Workspace, tip: str, branch: str) -> str:
        git, name = self._workspaces.git(scratch), self._agent.name
        if self._asker or await git.ask("var", "GIT_COMMITTER_IDENT") is None:
            git = git.by(self._asker.name if self._asker else "fracta")
        await asyncio.to_thread(_unlink, scratch, await git.paths("ls-tree", "-r", "--name-only", tip))
        summary = " ".join(self._agent.brief.replace("\0", " ").split())[:200]
        message = ("-m", f"Merge {name}", "-m", self._call.host.masker.text(summary))
        outcome = await git.attempt("merge", "--quiet", "--no-ff", "--no-verify", "--no-edit", *message, tip)
        if outcome.code == 0:
            return await git("rev-parse", "HEAD")
        if conflicts := await git.paths("diff", "--name-only", "--diff-filter=U"):
            remedy = f'Have it resolve them: fracta say {name} "Merge {branch} into your branch"'
            raise _refusal(f"{name} conflicts with {branch} in", conflicts, remedy)
        raise ToolError(f"{name} was not merged, and nothing was changed. {outcome.output}", "failed")

    async def _check(self, name: str, scratch: Workspace, head: str, commit: str) -> None:
        try:
            if name not in self._call.host.settings[COMMANDS]:
                rows = await changes.diff_rows(self._target, head, commit)
                await merge_checks.run_strategy(self._call, name, rows)
                return
            await self._workspaces.set_up(scratch)
            outcome = await self._workspaces.execute(self._workspaces.declared(name), scratch)
            if outcome.code:
                raise ToolError(
                    f"The check {name} exited with {outcome.code}.\n{outcome.output}".strip(), "failed"
                )
        except ToolError as error:
            message = f"{self._agent.name} was not merged, and nothing was changed. {error}"
            raise ToolError(message, error.kind, check=name, **error.details) from None

    async def _advance(self, branch: str, head: str, commit: str) -> None:
        if await self._clean_target() != (branch, head):
            raise ToolError(f"{branch} moved meanwhile, so nothing was changed. Merge again.", "conflict")
        outcome = await self._target.attempt("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", commit)
        if outcome.code:
            in_the_way = [line[1:] for line in outcome.output.splitlines() if line.startswith("\t")]
            if in_the_way:
                raise _refusal("The merge would overwrite the untracked", in_the_way, "Move them away")
            raise ToolError(f"{self._agent.name} was not merged. {outcome.output}", "failed")


def _refusal(problem: str, paths: Sequence[str], remedy: str) -> ToolError:
    files = [readable(path) for path in paths[:1000]]
    return ToolError(f"{problem} {listed(paths)}. Nothing was changed. {remedy}.", "conflict", files=files)


def _unlink(scratch: Workspace, tracked: list[str]) -> None:
    """Copied files give way to the agent's own, where it has committed one of the same name."""
    for path in copied(scratch) & set(tracked):
        Path(scratch.path, path).unlink()
