"""Untracked files that a workspace is given, such as `.env`, and which are not its agent's work."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from swarm_tools.agents.record import OWN_FOLDER, Workspace

LIST_NAME = "fracta-copies"


def copy_in(root: Path, patterns: Sequence[str], workspace: Workspace, below: Path) -> None:
    """`below` is where the project lies within the workspace."""
    folder, copied = Path(workspace.path).resolve(), []
    for source in _sources(root, patterns):
        relative = below / source.relative_to(root)
        target = folder / relative
        # A tracked file is there already, and a tracked link must not lead the copy elsewhere.
        if not os.path.lexists(target) and target.resolve().is_relative_to(folder):
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy(
                source, target, is_named=any(source.relative_to(root).match(pattern) for pattern in patterns)
            )
            copied.append(bytes(relative))
    Path(workspace.git_dir, LIST_NAME).write_bytes(b"\0".join(copied))


def copied(workspace: Workspace) -> set[str]:
    try:
        return set(os.fsdecode(Path(workspace.git_dir, LIST_NAME).read_bytes()).split("\0"))
    except FileNotFoundError:
        return set()


def _copy(source: Path, target: Path, *, is_named: bool) -> None:
    """A link stays a link, so that it cannot bring in a file that agents may not read."""
    if source.is_symlink() and is_named:
        target.symlink_to(source.resolve())  # Its relative path would lead nowhere from the workspace.
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _sources(root: Path, patterns: Sequence[str]) -> Iterator[Path]:
    for match in [match for pattern in patterns for match in root.glob(pattern)]:
        for path in match.rglob("*") if match.is_dir() and not match.is_symlink() else [match]:
            is_ours = {OWN_FOLDER, ".git"} & set(path.relative_to(root).parts)
            if (path.is_symlink() or path.is_file()) and not is_ours:
                yield path
