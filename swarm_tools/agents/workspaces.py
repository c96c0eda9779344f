"""Makes, confines and removes workspaces: git worktrees, and plain directories with a history beside them."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from gateway.toolkit.feature import Host, ToolError
from gateway.toolkit.files import suggestion
from swarm_tools.agents.history import OWN_FOLDER, History
from swarm_tools.agents.launcher import View
from swarm_tools.agents.locks import Locks
from swarm_tools.agents.record import Agent, Workspace
from swarm_tools.agents.settings import AGENTS, COMMANDS, CommandSettings, WorkspaceKind
from swarm_tools.agents.shell import Git, Outcome, Shell

BRANCH_PREFIX = "fracta/"


class Workspaces:
    def __init__(self, host: Host, locks: Locks) -> None:
        self._host, self._locks = host, locks
        self._root = host.project.root
        self._worktrees = self._root / OWN_FOLDER / "worktrees"

    @property
    def _directories(self) -> Path:
        return self._root / os.path.expanduser(self._host.settings[AGENTS].root)

    async def create(self, task: str, kind: WorkspaceKind | None, base: str | None) -> Workspace:
        top = await asyncio.to_thread(self._repository)
        if (kind or ("worktree" if top or base else "directory")) == "directory":
            return await asyncio.to_thread(self._create_directory, task)
        if top is None:
            raise ToolError(
                f"{self._root} is not in a git repository. Run `git init`, or use a directory workspace."
            )
        git, branch = self.git(None), BRANCH_PREFIX + task
        start = await git.ask(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{base or 'HEAD'}^{{commit}}"
        )
        if start is None:
            await git("rev-parse", "--git-dir")
            remedy = "Name a branch or commit as the base" if base else "Make a first commit"
            raise ToolError(
                f"The repository has no commit at {(base or 'HEAD')[:100]!r}. {remedy}.", "not_found"
            )
        if await git.ask("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}"):
            raise ToolError(
                f"The branch {branch} exists. Choose another name, or delete the branch.", "conflict"
            )
        return await self.add_worktree(task, start, branch)

    async def add_worktree(self, name: str, start: str, branch: str | None) -> Workspace:
        path = await asyncio.to_thread(_free_place, self._worktrees, name, self._root)
        placement = ("--no-track", "-b", branch) if branch else ("--detach",)
        async with self._locks.held("worktrees"):
            await self._open_git()("worktree", "add", "--quiet", *placement, str(path), start)
        git_dir = await Git(self._open_shell(path))("rev-parse", "--absolute-git-dir")
        below_top = self._root.relative_to(self._repository() or self._root)
        copied = await asyncio.to_thread(self._copy_in, path, below_top)
        return Workspace(path=str(path), git_dir=git_dir, branch=branch, copied=copied)

    async def remove(self, workspace: Workspace) -> None:
        """Deletes it, with its branch, whatever it holds."""
        async with self._locks.held("worktrees"):
            for folder in (workspace.path, workspace.git_dir):
                await asyncio.to_thread(_delete, Path(folder))
            if workspace.branch:
                await self._open_git()("update-ref", "-d", f"refs/heads/{workspace.branch}")

    async def checkpoint(self, agent: Agent, message: str = "Checkpoint") -> str:
        """Commits what is uncommitted, and returns the commit."""
        async with self._locks.held(f"workspace-{agent.name}"):
            return await self.history(agent).commit(f"{agent.name}: {message}")

    async def restore(self, agent: Agent, commit: str) -> str:
        """Goes back to a checkpoint, and returns the ref that keeps the discarded work."""
        async with self._locks.held(f"workspace-{agent.name}"):
            return await self.history(agent).restore(commit)

    async def snapshot(self, agent: Agent) -> str:
        async with self._locks.held(f"workspace-{agent.name}"):
            return await self.history(agent).snapshot()

    def history(self, agent: Agent) -> History:
        return History(self.git(agent.workspace).by(agent.name), agent.workspace)

    def declared(self, name: str) -> CommandSettings:
        commands = self._host.settings[COMMANDS]
        if name not in commands:
            problem = f"The settings declare no command {name[:100]!r} under `commands`."
            raise ToolError(f"{problem} {suggestion(name, commands)}", "not_found")
        return commands[name]

    async def run(self, name: str, agent: Agent | None) -> Outcome:
        """A declared command, in an agent's workspace or else in the project."""
        return await self.execute(self.declared(name), agent.workspace if agent else None)

    async def execute(self, command: CommandSettings, workspace: Workspace | None) -> Outcome:
        env = {name: self._host.secrets.resolve(value) for name, value in command.env.items()}
        return await self._shell(workspace).run(command.argv, env, command.timeout)

    async def set_up(self, workspace: Workspace) -> None:
        setup = self._host.settings[AGENTS].setup
        if setup and (outcome := await self.execute(setup, workspace)).code:
            raise ToolError(f"`agents.setup` exited with {outcome.code}. {outcome.output}", "failed")

    def git(self, workspace: Workspace | None) -> Git:
        """Git in a workspace, or else at the top of the user's own checkout."""
        if workspace:
            return Git(self._shell(workspace), workspace.git_dir)
        return Git(Shell(self._host, self._repository() or self._root, self.view(None)))

    def view(self, workspace: Workspace | None) -> View:
        """Every other workspace, and git's notes on it, is read-only."""
        own = [Path(workspace.path), Path(workspace.git_dir)] if workspace else []
        others = [self._worktrees, self._directories, *(path.parent for path in own)]
        return View(hidden=self._host.stores.private, read_only=others, writable=own)

    def _shell(self, workspace: Workspace | None) -> Shell:
        if workspace and not Path(workspace.path).is_dir():
            raise ToolError(
                f"The workspace {workspace.path} is gone. Remove its agent with `fracta kill`.", "not_found"
            )
        return Shell(self._host, Path(workspace.path) if workspace else self._root, self.view(workspace))

    def _open_shell(self, folder: Path) -> Shell:
        return Shell(self._host, folder, View(hidden=self._host.stores.private, read_only=(), writable=()))

    def _open_git(self) -> Git:
        return Git(self._open_shell(self._root))

    def _repository(self) -> Path | None:
        return next(
            (folder for folder in (self._root, *self._root.parents) if (folder / ".git").exists()), None
        )

    def _create_directory(self, task: str) -> Workspace:
        path = _free_place(self._directories, task, self._root)
        git_dir = self._directories / ".history" / task
        _delete(git_dir)
        git_dir.mkdir(parents=True)
        path.mkdir()
        return Workspace(path=str(path), git_dir=str(git_dir), copied=self._copy_in(path, Path()))

    def _copy_in(self, workspace: Path, below_top: Path) -> tuple[str, ...]:
        copied = []
        for source in _sources(self._root, self._host.settings[AGENTS].copy_):
            relative = below_top / source.relative_to(self._root)
            target = workspace / relative
            # A tracked file is there already, and a tracked link must not lead the copy elsewhere.
            if not os.path.lexists(target) and target.resolve().is_relative_to(workspace.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, target, follow_symlinks=False)
                copied.append(str(relative))
        return tuple(copied)


def _sources(root: Path, patterns: Sequence[str]) -> list[Path]:
    matches = [match for pattern in patterns for match in root.glob(pattern)]
    found = (
        path for match in matches for path in ([match] if match.is_symlink() else [match, *match.rglob("*")])
    )
    return [
        path
        for path in found
        if (path.is_symlink() or path.is_file())
        and not {OWN_FOLDER, ".git"} & set(path.relative_to(root).parts)
        and path.parent.resolve().is_relative_to(root)
    ]


def _free_place(folder: Path, name: str, root: Path) -> Path:
    if folder.is_relative_to(root / OWN_FOLDER):
        (root / OWN_FOLDER).mkdir(exist_ok=True)
        (root / OWN_FOLDER / ".gitignore").write_text("*\n")
    folder.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(folder / name):
        raise ToolError(f"{folder / name} exists. Choose another name, or move it away.", "conflict")
    return folder / name


def _delete(folder: Path) -> None:
    if not folder.exists():
        return
    # Package caches leave folders that even their owner may not write to.
    for parent, children, _ in folder.walk():
        for child in children:
            (parent / child).chmod(0o700)
    shutil.rmtree(folder)
