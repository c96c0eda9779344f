"""The tools `read` and `list`."""

import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec

from catalog.files.request import List, Options, Read, Unreadable
from catalog.files.root import Root
from catalog.files.selection import MAX_SPOOL, Selection

DEFAULT_ROWS = 1_000
DEFAULT_PAGE_BYTES = 40_000
"""Without a `limit`, a page is one that clients show to a model uncut."""
MAX_PAGE_BYTES = 16_000_000
KEPT_SELECTIONS = 32
LARGE_GLOB = 500


@dataclass
class Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    selection: Selection | None = None
    trusted_until: float = 0


class Files:
    def __init__(self, root: Root) -> None:
        self._root = root
        self._slots: dict[tuple[str, Options], Slot] = {}
        self._lock = threading.Lock()

    def read(self, request: Read) -> dict[str, Any]:
        selection = self._select(request)
        limit, room = (
            (DEFAULT_ROWS, DEFAULT_PAGE_BYTES) if request.limit is None else (request.limit, MAX_PAGE_BYTES)
        )
        rows: list[msgspec.Raw] = []
        for row in islice(selection.rows(request.offset), limit):
            if len(row) > MAX_PAGE_BYTES:
                raise Unreadable(f"A row is larger than {MAX_PAGE_BYTES:,} bytes. Split it with items_path.")
            room -= len(row)
            if room < 0 and rows:
                break
            rows.append(msgspec.Raw(row))
        notes = {"notes": selection.notes} if selection.notes else {}
        return {"rows": rows, **_position(request.offset + len(rows), selection.total), **notes}

    def list(self, request: List) -> dict[str, Any]:
        found = self._root.find(request.glob)
        files = [
            {
                "path": file.name,
                "size": file.size,
                "modified": datetime.fromtimestamp(file.modified_ns // 10**9, UTC),
            }
            for file in found[request.offset : request.offset + request.limit]
        ]
        return {"files": files, **_position(request.offset + len(files), len(found))}

    def _select(self, request: Read) -> Selection:
        _check_encoding(request.encoding)
        slot = self._slot((request.path, request.options))
        with slot.lock:
            started = time.monotonic()
            if slot.selection and request.offset and started < slot.trusted_until:
                return slot.selection
            files = self._root.find(request.path)
            if not files:
                raise Unreadable(f"No file matches {request.path!r}. Call `list` to see the files.")
            # Later pages of a large glob look for changed files only so often that it takes 5% of the time.
            trust = 20 * (time.monotonic() - started) if len(files) > LARGE_GLOB else 0
            if not slot.selection or slot.selection.files != files:
                slot.selection = None
                slot.selection = Selection(files, request.options)
            slot.trusted_until = time.monotonic() + trust
            return slot.selection

    def _slot(self, key: tuple[str, Options]) -> Slot:
        with self._lock:
            slot = self._slots.pop(key, None) or Slot()
            while len(self._slots) >= KEPT_SELECTIONS or self._spooled() > MAX_SPOOL:
                del self._slots[next(iter(self._slots))]
            self._slots[key] = slot
            return slot

    def _spooled(self) -> int:
        return sum(selection.spool.size for slot in self._slots.values() if (selection := slot.selection))


def _position(end: int, total: int) -> dict[str, Any]:
    return {"total": total, "next": end if end < total else None}


def _check_encoding(name: str | None) -> None:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise Unreadable(f"{name!r} is not an encoding. Name one such as cp1251 or shift_jis.") from None
