import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from fracta_strategies import Strategy, StrategyContext, step

from .commits import Change, Commit, parse_commit

type Touched = tuple[Commit, dict[str, Change]]

LOG_ENTRY = re.compile(r"^Commit: ([0-9a-f]{40,64})\nAuthor: .*\nDate: .*\nMessage: ", re.MULTILINE)
FIX = re.compile(r"\b((hot|bug)?fix(e[sd])?|bugs?|regression|revert)\b", re.IGNORECASE)


class ChangeHotspots(Strategy):
    @step("Read the commits, newest first")
    def history(self, ctx: StrategyContext) -> list[Commit]:
        server, repository = (
            ctx.params.get("server") or _only_server(ctx),
            {"repo_path": ctx.params["repository"]},
        )
        since = {"start_timestamp": ctx.params["since"]} if "since" in ctx.params else {}
        log = ctx.mcp.call_tool(
            f"{server}.git_log", {**repository, **since, "max_count": ctx.params["commits"]}
        )
        return [
            parse_commit(ctx.mcp.call_tool(f"{server}.git_show", {**repository, "revision": revision}))
            for revision in dict.fromkeys(LOG_ENTRY.findall(log))
        ]

    @step("Rank the files")
    def hotspots(self, ctx: StrategyContext, history: list[Commit]) -> dict[str, Any]:
        # A merge shows its branch's changes a second time.
        own = [commit for commit in history if not commit.is_merge]
        by_file: dict[str, list[Touched]] = defaultdict(list)
        for commit, changes in _under_present_names(own):
            if len(commit.changes) <= ctx.params["max_files"]:
                kept = {
                    path: change
                    for path, change in changes.items()
                    if not any(fnmatchcase(path, glob) for glob in ctx.params["exclude"])
                }
                for path in kept:
                    by_file[path].append((commit, kept))
        rows = [_profile(path, touches) for path, touches in by_file.items()]
        rows.sort(key=lambda row: (-row["commits"], -row["added"] - row["removed"], row["file"]))
        return {
            "rows": rows[: max(ctx.params["top"], 0)],
            "files": len(rows),
            "commits": len(history),
            "merges": len(history) - len(own),
            "sweeping_commits": sum(len(commit.changes) > ctx.params["max_files"] for commit in own),
        }


def _only_server(ctx: StrategyContext) -> str:
    names = sorted(str(tool["name"]) for tool in ctx.mcp.list_tools())
    servers = [name.removesuffix(".git_log") for name in names if name.endswith(".git_log")]
    if len(servers) != 1:
        remedy = f"Set `server` to one of: {', '.join(servers)}." if servers else "Add one: fracta add git"
        raise ValueError(f"You may use {len(servers)} git servers. {remedy}")
    return servers[0]


def _under_present_names(commits: list[Commit]) -> Iterator[Touched]:
    """Leaves out files that were later deleted, and renames that changed no line."""
    present: dict[str, str | None] = {}
    for commit in commits:
        names = [
            (change, present.get(change.after, change.after) if change.after else None)
            for change in commit.changes
        ]
        present |= {change.before: name for change, name in names if change.before}
        yield commit, {name: change for change, name in names if name and not _is_only_moved(change)}


def _is_only_moved(change: Change) -> bool:
    return change.before not in (None, change.after) and not (change.added or change.removed)


def _profile(path: str, touches: list[Touched]) -> dict[str, Any]:
    authors = Counter(commit.author for commit, _ in touches)
    partners = Counter(sorted(other for _, changes in touches for other in changes if other != path))
    partner, together = next(iter(partners.most_common(1)), (None, 0))
    return {
        "file": path,
        "commits": len(touches),
        "fixes": sum(bool(FIX.search(commit.subject)) for commit, _ in touches),
        "added": sum(changes[path].added for _, changes in touches),
        "removed": sum(changes[path].removed for _, changes in touches),
        "authors": len(authors),
        "main_author_share": round(max(authors.values()) / len(touches), 2),
        "changes_with": partner,
        "together": together,
        "last_changed": max(commit.time for commit, _ in touches),
    }
