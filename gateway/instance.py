"""The files in `FRACTA_HOME` by which a running gateway is found, and kept to one."""

import fcntl
import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from gateway.errors import ToolError
from gateway.project import Project, write_private

HANDOVER_SECONDS = 30


@dataclass(frozen=True)
class Instance:
    pid: int
    url: str
    certificate: str | None
    temporary: bool
    """Started for a command, and gone once no command needs it."""

    @classmethod
    def find(cls, project: Project) -> "Instance | None":
        """The gateway that runs now. It holds a lock, so a file that outlived it is not believed."""
        try:
            instance = cls(**json.loads((project.home / "gateway.json").read_text()))
        except (OSError, ValueError, TypeError):
            return None
        descriptor = open_lock(project.home / "alive")
        try:
            return None if try_lock(descriptor, fcntl.LOCK_EX) else instance
        finally:
            os.close(descriptor)

    def announce(self, project: Project) -> None:
        write_private(project.home / "gateway.json", json.dumps(asdict(self)).encode())
        fcntl.flock(open_lock(project.home / "alive"), fcntl.LOCK_SH)


def make_home(project: Project) -> None:
    try:
        project.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ToolError(
            f"{project.home} cannot be made: {error.strerror}. Set FRACTA_HOME to another place."
        ) from None


def open_lock(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def lock_stores(project: Project) -> int:
    """Waits for a gateway that is on its way out, and refuses to stand beside one that is not."""
    descriptor, deadline = open_lock(project.home / "lock"), time.monotonic() + HANDOVER_SECONDS
    while not try_lock(descriptor, fcntl.LOCK_EX):
        other = Instance.find(project)
        if (other and not other.temporary) or time.monotonic() > deadline:
            os.close(descriptor)
            where = f" at {other.url} (pid {other.pid})" if other else ""
            problem = (
                f"A gateway already runs on {project.home}{where}. Use that one, or end it with: fracta stop"
            )
            raise ToolError(problem, "conflict")
        time.sleep(0.05)
    return descriptor
