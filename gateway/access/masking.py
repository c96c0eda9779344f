"""Hides known secrets in text and in JSON. A document that was valid stays valid."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator

import msgspec

from gateway.access.spellings import Spelling, spellings_of

MASK = b"[secret]"
MAX_PLAIN_SEARCHES = 24
"""Past this many anchors, one pass of an automaton is cheaper than a search for each."""
MAX_NESTING = 4

_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+', re.DOTALL)
_COLON = re.compile(rb"\s*:")

type Span = tuple[int, int]


class Masker:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._index = _Index({})

    def learn(self, value: str) -> None:
        if value not in self._values:
            self._values.add(value)
            # Replaced whole, since other threads mask too.
            spellings = dict(self._index.spellings)
            for spelling in spellings_of(value):
                spellings[spelling.anchor] = (*spellings.get(spelling.anchor, ()), spelling)
            self._index = _Index(spellings)

    def json(self, data: bytes) -> bytes:
        """Masks a JSON document. It is the same object when it holds no secret."""
        if not (spans := self._index.find(data)):
            return data
        masked = self._mask_values(data, spans, 0) if _is_json(data) else _blanked(data, spans)
        return data if masked == data else masked

    def text(self, text: str) -> str:
        return self._text(text, 0)

    def _text(self, text: str, nesting: int) -> str:
        data = text.encode(errors="surrogatepass")
        if not (spans := self._index.find(data)):
            return text
        # Tools put JSON in their text, and whoever reads the result parses it.
        is_document = nesting < MAX_NESTING and data.lstrip().startswith((b"{", b"[")) and _is_json(data)
        masked = self._mask_values(data, spans, nesting + 1) if is_document else _blanked(data, spans)
        return masked.decode(errors="surrogatepass")

    def _mask_values(self, data: bytes, spans: list[Span], nesting: int) -> bytes:
        """Rewrites only the strings and numbers that a span touches, so that no escape is ever split."""
        parts, done = [], 0
        for token, is_inside in _touched(data, spans):
            if is_inside:
                text = self._text(json.loads(token[0].decode(errors="replace")), nesting)
                value = json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")
            elif _COLON.match(data, token.end()):
                continue
            else:
                value = b'"%s"' % MASK
            parts += [data[done : token.start()], value]
            done = token.end()
        return b"".join([*parts, data[done:]])


class _Index:
    def __init__(self, spellings: dict[bytes, tuple[Spelling, ...]]) -> None:
        self.spellings = spellings
        self._present: Callable[[bytes], list[bytes]] | None = None

    def find(self, data: bytes) -> list[Span]:
        """Where secrets are: in order, and merged where they overlap."""
        if self._present is None:
            self._present = _searcher(list(self.spellings))
        if not (anchors := self._present(data)):
            return []
        patterns = (spelling.pattern for anchor in anchors for spelling in self.spellings[anchor])
        spans: list[Span] = []
        for start, end in sorted(found.span() for pattern in patterns for found in pattern.finditer(data)):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans


def _searcher(anchors: list[bytes]) -> Callable[[bytes], list[bytes]]:
    """A function that says which of the anchors some data holds."""
    if len(anchors) <= MAX_PLAIN_SEARCHES:
        # Several times quicker than `in` on short bytes, which first tries its operand as a number.
        return lambda data: [anchor for anchor in anchors if data.find(anchor) >= 0]
    import re2

    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 256 << 20
    automaton = re2.Set.SearchSet(options)
    for anchor in anchors:
        automaton.Add(anchor)
    automaton.Compile()
    return lambda data: [anchors[number] for number in automaton.Match(data) or ()]


def _is_json(data: bytes) -> bool:
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _touched(data: bytes, spans: list[Span]) -> Iterator[tuple[re.Match[bytes], bool]]:
    """Each string or number that a span overlaps, and whether all such spans lie within its quotes."""
    ahead = deque(spans)
    for token in _SCALAR.finditer(data):
        start, end = token.span()
        while ahead and ahead[0][1] <= start:
            ahead.popleft()
        if not ahead:
            return
        if ahead[0][0] < end:
            opens_inside = token[0].startswith(b'"') and ahead[0][0] > start
            while ahead and ahead[0][1] < end:
                ahead.popleft()
            yield token, opens_inside and (not ahead or ahead[0][0] >= end)


def _blanked(data: bytes, spans: list[Span]) -> bytes:
    ends = [0, *(end for _, end in spans)]
    starts = [*(start for start, _ in spans), len(data)]
    return MASK.join(data[end:start] for end, start in zip(ends, starts, strict=True))
