"""Cuts SQL into tokens that know their clause. It is no parser: a compiled query is proved by running it."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

type Kind = Literal["comment", "string", "quoted", "number", "word", "symbol"]

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
      | (?P<string>[eE]'(?:\\.|''|[^'\\])*+'|'(?:''|[^'])*+'|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$)
      | (?P<quoted>"(?:""|[^"])*+"|`[^`]*`)
      | (?P<number>(?:\d[\d_]*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
      | (?P<word>\$?\w+|\{\{[^{}]*\}\})
      | (?P<symbol>->>|->|::|:=|=>|<=|>=|<>|!=|==|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
_CLAUSES = {
    "SELECT",
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "QUALIFY",
    "WINDOW",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "ON",
    "WITH",
}


@dataclass(frozen=True)
class Token:
    kind: Kind
    text: str
    start: int
    depth: int
    clause: str
    """The keyword of the clause that it stands in, at its own depth."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def key(self) -> str:
        """For comparing with keywords and symbols."""
        return self.text.upper() if self.kind in ("word", "symbol") else ""

    @property
    def name(self) -> str | None:
        """The identifier that it spells, in lower case."""
        if self.kind == "quoted":
            return self.text[1:-1].replace('""', '"').lower()
        return self.text.lower() if self.kind == "word" else None

    @property
    def string(self) -> str | None:
        if self.kind != "string":
            return None
        if self.text[0] == "$":
            fence = self.text.index("$", 1) + 1
            return self.text[fence:-fence]
        inside = self.text[self.text.index("'") + 1 : -1]
        if self.text[0] == "'":
            return inside.replace("''", "'")
        return re.sub(
            r"''|\\(.)", lambda found: {"n": "\n", "t": "\t", None: "'"}.get(found[1], found[1]), inside
        )


_EDGE = Token("symbol", "", 0, 0, "")


class Tokens(list[Token]):
    def at(self, index: int) -> Token:
        """An empty token beyond either end."""
        return self[index] if 0 <= index < len(self) else _EDGE


def tokenize(sql: str, *, comments: bool = False) -> Tokens:
    tokens, clauses = Tokens(), [""]
    for found in _TOKEN.finditer(sql):
        kind: Kind = next(kind for kind in get_args(Kind.__value__) if found[kind])
        key = found[0].upper()
        if kind == "comment" and not comments:
            continue
        if key in (")", "]", "}") and len(clauses) > 1:
            clauses.pop()
        before = tokens.at(len(tokens) - 1).key
        if kind == "word" and before != "." and (key in _CLAUSES or key == "JOIN"):
            compares = key == "FROM" and before == "DISTINCT"
            clauses[-1] = clauses[-1] if compares else "FROM" if key == "JOIN" else key
        tokens.append(Token(kind, found[0], found.start(), len(clauses) - 1, clauses[-1]))
        if key in ("(", "[", "{"):
            clauses.append("IN" if before == "IN" else "")
    return tokens


def edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    """Replaces each `start:end`. Of two that overlap, the one that starts first and then the longer wins."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if start >= position:
            pieces += [text[position:start], replacement]
            position = end
    return "".join(pieces) + text[position:]


def string_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
