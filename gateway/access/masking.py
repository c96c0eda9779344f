"""Hides known secrets in bytes, in each form that an echo could give them."""

import base64
import json
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

MASK = b"[secret]"
MIN_LENGTH = 6
"""Shorter values would match ordinary text."""


class Masker:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._forms: list[bytes] = []

    def learn(self, value: str) -> None:
        if len(value) >= MIN_LENGTH and value not in self._values:
            self._values.add(value)
            self._forms = sorted({*self._forms, *_forms(value)}, key=len, reverse=True)

    def json(self, data: bytes) -> bytes:
        """Masks a JSON document. It is the same object when it holds no secret."""
        for form in self._forms:
            if form in data:
                data = data.replace(form, MASK)
        return data

    def text(self, text: str) -> str:
        return self.json(text.encode(errors="replace")).decode(errors="replace")


def _forms(value: str) -> Iterator[bytes]:
    escaped = {json.dumps(value, ensure_ascii=plain)[1:-1] for plain in (True, False)}
    twice = {json.dumps(form)[1:-1] for form in escaped}
    yield from (form.encode() for form in {value, *escaped, *twice, quote(value, safe=""), quote_plus(value)})
    raw = value.encode()
    for shift in range(3):
        # Only the characters that depend on the secret alone, wherever it starts in the encoded text.
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(shift) + raw)[(shift * 8 + 5) // 6 : (shift + len(raw)) * 8 // 6]
