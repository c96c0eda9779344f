"""Reads what mcp-server-git's `git_show` prints."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

_HEADER = re.compile(r"commit \w+\nAuthor: (?P<author>.*)\nDate: +(?P<date>.*)\n\n(?: {4}(?P<subject>.*))?")
# A hunk never holds an empty line, so a changed line that looks like a file's header is not taken for one.
_FILE = re.compile(r"\n\n--- (?:a/(.*)|/dev/null)\n\+\+\+ (?:b/(.*)|/dev/null)(?=\n)")
_MERGE = re.compile(r"Merge (branch|pull request|remote-tracking|tag|commit|request)|Merged (in|PR) ")


@dataclass(frozen=True)
class Change:
    before: str | None
    after: str | None
    added: int
    removed: int


@dataclass(frozen=True)
class Commit:
    author: str
    time: datetime
    subject: str
    changes: list[Change]

    @property
    def is_merge(self) -> bool:
        """The server does not give a commit's parents."""
        return bool(_MERGE.match(self.subject))


def parse_commit(text: str) -> Commit:
    if not (header := _HEADER.match(text)):
        raise ValueError(f"git_show gave {text[:80]!r}, which is no commit. Use a current mcp-server-git.")
    _, *parts = _FILE.split(text)
    changes = [
        Change(before, after, patch.count("\n+"), patch.count("\n-"))
        for before, after, patch in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
    name, _, email = header["author"].removesuffix(">").rpartition(" <")
    time = datetime.strptime(header["date"], "%Y-%m-%d %H:%M:%S %z").astimezone(UTC)
    return Commit(email.lower() or name, time, header["subject"] or "", changes)
