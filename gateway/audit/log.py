"""Appends this process's records to its keyed hash chain."""

import hashlib
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.access.masking import Masker
from gateway.errors import Refusal
from gateway.wire.json import encode

if TYPE_CHECKING:
    from gateway.calls.call import Call

MAX_ARGUMENT_BYTES = 8192


class AuditLog:
    def __init__(self, folder: Path, writer: str, key: bytes, masker: Masker) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = os.open(folder / f"{writer}.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._key, self._masker = key, masker
        self._head = b""
        self._sequence = 0

    def start(self, call: "Call") -> None:
        """Written before dispatch. Raises `Refusal` when it cannot be."""
        try:
            self._append(self._opening(call))
        except OSError as error:
            message = f"The audit log cannot be written ({error.strerror}), so calls are refused. Tell an operator."
            raise Refusal(message, "unavailable", rule="audit log") from None

    def end(self, call: "Call") -> None:
        digest = None
        if call.reply is not None and not call.tool.secret_result:
            digest = hashlib.sha256(call.reply.body).hexdigest()
        self._append({"id": call.id, "outcome": call.outcome, "result_digest": digest, "duration_ms": call.duration_ms})

    def refused(self, call: "Call") -> None:
        """The only record of a call that was never dispatched."""
        self._append(self._opening(call) | {"outcome": call.outcome, "duration_ms": call.duration_ms})

    def close(self) -> None:
        os.close(self._file)

    def _opening(self, call: "Call") -> dict[str, Any]:
        caller, arguments = call.caller, call.arguments
        if call.tool.sensitive:
            arguments = {key: "[secret]" if key in call.tool.sensitive else v for key, v in arguments.items()}
        return {
            "id": call.id,
            "time": time.time(),
            "caller": caller.name,
            "caller_id": caller.id,
            "user": caller.root.name,
            "parent": caller.parent and caller.parent.name,
            "roles": caller.effective_roles,
            "source_ip": call.source_ip,
            "mode": caller.mode,
            "server": call.tool.server,
            "tool": call.tool.name,
            "arguments": self._masker.json(encode(arguments))[:MAX_ARGUMENT_BYTES].decode(errors="ignore"),
            "decision": call.decision,
            "rule": call.rule,
            "policy_version": call.policy_version,
            "approved_by": call.approved_by,
            "run_id": caller.run_id,
        }

    def _append(self, record: dict[str, Any]) -> None:
        record["seq"] = self._sequence
        body = encode(record)
        head = hashlib.blake2b(self._head + body, key=self._key, digest_size=16).hexdigest().encode()
        os.write(self._file, b'%s,"mac":"%s"}\n' % (body[:-1], head))
        self._head, self._sequence = head, self._sequence + 1
