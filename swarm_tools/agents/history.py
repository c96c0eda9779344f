"""Commits, and returns to, the states of one workspace."""

import asyncio
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gateway.toolkit.feature import ToolError
from swarm_tools.agents.copies import copied
from swarm_tools.agents.record import OWN_FOLDER, Workspace
from swarm_tools.agents.shell import Git


class History:
    """`git` is bound to the workspace and writes as its agent."""

    def __init__(self, git: Git, workspace: Workspace) -> None:
        self._git, self._workspace = git, workspace

    async def commit(self, message: str) -> str:
        """Commits whatever is uncommitted, and returns the newest commit."""
        git = self._git
        await self._begin()
        if self._workspace.branch:
            await self._return_to_branch(self._workspace.branch)
        await self._stage(git)
        is_merging = Path(self._workspace.git_dir, "MERGE_HEAD").exists()
        if is_merging or await git.ask("diff-index", "--cached", "--quiet", "HEAD", "--") is None:
            await git("commit", "--quiet", "--no-verify", "-m", message)
        return await git("rev-parse", "HEAD")

    async def snapshot(self) -> str:
        """The files as they are now, as a tree. An agent at work notices nothing."""
        await self._begin()
        index, spare = Path(self._workspace.git_dir, "index"), Path(self._workspace.git_dir, "snapshot-index")
        try:
            with suppress(FileNotFoundError):
                await asyncio.to_thread(shutil.copy2, index, spare)
            git = replace(self._git, index=str(spare))
            await self._stage(git)
            return await git("write-tree")
        finally:
            spare.unlink(missing_ok=True)

    async def uncommitted(self) -> list[str]:
        """Without what the gateway put there. After a commit, only repositories nested in it are left."""
        changed = await self._git.paths("ls-files", "--others", "--modified", "--exclude-standard")
        given = await asyncio.to_thread(copied, self._workspace)
        return [
            path for path in dict.fromkeys(changed) if path not in given and OWN_FOLDER not in path.split("/")
        ]

    async def restore(self, commit: str) -> str:
        """Goes back to `commit`, and returns the ref that keeps what is discarded."""
        await self.commit("Keep the work that a rollback discards")
        ref = await self._keep("HEAD")
        await self._git("reset", "--quiet", "--hard", commit, "--")
        return ref

    async def unlock(self) -> None:
        """Clears what a git that was killed with its agent leaves behind."""
        for name in ("index.lock", "HEAD.lock"):
            await asyncio.to_thread(Path(self._workspace.git_dir, name).unlink, missing_ok=True)

    async def begin_with_files(self) -> None:
        """Makes what a plain directory holds now the start, so that it does not count as the agent's work."""
        await self._git("init", "--quiet")
        await self._stage(self._git)
        await self._git("commit", "--quiet", "--allow-empty", "-m", "Start")

    async def _begin(self) -> None:
        """A plain directory gets its history only when one is first needed."""
        if not self._workspace.branch and not Path(self._workspace.git_dir, "HEAD").exists():
            await self._git("init", "--quiet")
            await self._git("commit", "--quiet", "--allow-empty", "-m", "Start")

    async def _stage(self, git: Git) -> None:
        if paths := "".join(f"{path}\0" for path in await self.uncommitted()):
            await git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths)

    async def _return_to_branch(self, branch: str) -> None:
        """An agent may have checked out another branch, on which the gateway must not commit."""
        git, ref = self._git, f"refs/heads/{branch}"
        if await git.ask("symbolic-ref", "--quiet", "HEAD") == ref:
            return
        if any(Path(self._workspace.git_dir, state).exists() for state in ("rebase-merge", "rebase-apply")):
            raise ToolError(
                f"A rebase is unfinished in {self._workspace.path}. Finish or abort it.", "conflict"
            )
        if await git.ask("rev-list", "-1", ref, "--not", "HEAD"):
            await self._keep(ref)
        await git("update-ref", ref, "HEAD")
        await git("symbolic-ref", "HEAD", ref)

    async def _keep(self, revision: str) -> str:
        ref = f"refs/fracta/discarded/{self._git.author}/{time.time_ns() // 1_000_000}"
        await self._git("update-ref", ref, revision)
        return ref
