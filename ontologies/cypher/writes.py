"""Reads from a statement's text which nodes and edges it writes, and what it sets on them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gateway.toolkit.feature import Json
from ontologies.cypher.screen import WRITING
from ontologies.cypher.tokens import END, Token

_CLAUSES = WRITING | {"MATCH", "WITH", "UNWIND", "RETURN", "CALL", "UNION", "WHERE", "ON"}
_CLAUSES |= {"AS", "OPTIONAL", "ORDER", "SKIP", "LIMIT"}
_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}
COMPUTED: Any = object()
"""Stands for a value that only running the query would tell."""


@dataclass
class Element:
    """A node or an edge of a pattern, with all that the text sets on it."""

    is_edge: bool
    names: list[str] = field(default_factory=list)
    written: dict[str, Any] = field(default_factory=dict)
    is_new: bool = False
    is_changed: bool = False
    is_opaque: bool = False
    """It takes a map whose keys the text does not show."""
    ends: "list[Element]" = field(default_factory=list)


@dataclass(frozen=True)
class Clause:
    """One that creates or changes elements."""

    keyword: str
    end: int
    """Where its text ends."""
    variables: list[str]


class Reading:
    def __init__(self, tokens: list[Token], params: Json) -> None:
        self._tokens, self._params = tokens, params
        self._position = 0
        self._variables: dict[str, Element] = {}
        self._written: list[str] = []
        self.elements: list[Element] = []
        self.clauses: list[Clause] = []
        self.unnamed: dict[int, str] = {}
        """A variable for each new element that has none, by where in the text it would stand."""
        self._read()

    def _read(self) -> None:
        while (token := self._take()) is not END:
            if token.code in (".", ":"):
                self._skip_name()
            elif token.code in ("MATCH", "CREATE", "MERGE") and self._peek().code != "SET":
                self._clause(token.code, partial(self._pattern, creates=token.code != "MATCH"))
            elif token.code in ("SET", "REMOVE", "DELETE"):
                self._clause(token.code, self._assignment)
            elif token.code == "WITH" and self._peek(-2).code not in ("STARTS", "ENDS"):
                self._project()
            elif token.code == "UNION":
                self._variables = {}
            elif token.name and (self._peek(-2).code == "AS" or self._is_loop_variable()):
                self._variables[token.name] = Element(is_edge=False)

    def _clause(self, keyword: str, read_item: Callable[[], None]) -> None:
        self._written = []
        self._each(read_item)
        if self._written and keyword != "DELETE":
            last = self._peek(-1)
            self.clauses.append(
                Clause(keyword, last.start + len(last.text), list(dict.fromkeys(self._written)))
            )

    def _is_loop_variable(self) -> bool:
        return (self._peek(-3).code, self._peek(-2).code) == ("FOREACH", "(")

    def _project(self) -> None:
        """After WITH, what is known of a variable lasts only if it is passed on as it is."""
        kept: dict[str, Element] = {}

        def item() -> None:
            start = self._position
            self._value()
            source = self._tokens[start] if self._position == start + 1 else END
            name = self._take().name if self._accept("AS") else source.name
            if source.code == "*":
                kept.update(self._variables)
            elif name:
                kept[name] = self._variables.get(source.name) or Element(is_edge=False)

        self._accept("DISTINCT")
        self._each(item)
        self._variables = kept

    def _pattern(self, creates: bool) -> None:
        if self._peek(1).code == "=":
            self._position += 2
        if self._peek().code != "(":
            return
        node = self._element(creates)
        while self._peek().code in ("-", "<"):
            points_back = self._accept("<")
            self._accept("-")
            edge = self._element(creates) if self._peek().code == "[" else self._new(is_edge=True)
            self._accept("-")
            self._accept(">")
            following = self._element(creates)
            edge.ends = [following, node] if points_back else [node, following]
            node = following

    def _element(self, creates: bool) -> Element:
        opener = self._take()
        is_edge = opener.code == "["
        variable = self._take().name if self._peek().name else ""
        element = self._variables.get(variable)
        if element is None or (creates and self._peek().code == ":"):
            element = self._new(is_edge)
            element.is_new = creates
            if creates:
                self._written.append(
                    variable or self.unnamed.setdefault(opener.start + 1, f"_new{opener.start}")
                )
        if variable:
            self._variables[variable] = element
        while self._accept(":") or self._accept("|"):
            self._accept(":")
            element.names.append(self._take().name)
        while self._peek().code in ("*", "..") or self._peek().kind == "number":
            self._take()
        if self._peek().code not in (")", "]"):
            self._properties(element if creates else Element(is_edge))
        self._take()
        return element

    def _assignment(self) -> None:
        self._written.append(self._take().name)
        target = self._variables.get(self._written[-1]) or Element(is_edge=False)
        target.is_changed = True
        self.elements.append(target)
        if self._accept("."):
            name = self._take().name
            target.written[name] = self._value() if self._accept("=") else None
        elif self._accept("=") or self._accept("+="):
            self._properties(target)
        while self._accept(":"):
            target.names.append(self._take().name)

    def _properties(self, element: Element) -> None:
        def pair() -> None:
            if self._peek().name:
                name = self._take().name
                self._accept(":")
                element.written[name] = self._value()

        if self._accept("{"):
            self._each(pair)
            self._accept("}")
        elif isinstance(given := self._value(), dict):
            element.written |= given
        else:
            element.is_opaque = True

    def _value(self) -> Any:
        """Passes over one expression, and gives its value if it is a constant or a parameter."""
        start, depth = self._position, 0
        while (token := self._peek()) is not END:
            is_clause = token.code in _CLAUSES and self._peek(-1).code not in (".", "STARTS", "ENDS")
            if depth == 0 and (token.code in (",", ")", "]", "}") or is_clause):
                break
            depth += (token.code in ("(", "[", "{")) - (token.code in (")", "]", "}"))
            self._position += 1
        return _constant(self._tokens[start], self._params) if self._position == start + 1 else COMPUTED

    def _each(self, read: Callable[[], None]) -> None:
        read()
        while self._accept(","):
            read()

    def _new(self, is_edge: bool) -> Element:
        self.elements.append(Element(is_edge))
        return self.elements[-1]

    def _skip_name(self) -> None:
        if self._peek().name and self._peek(-2).kind != "number":
            self._position += 1

    def _peek(self, offset: int = 0) -> Token:
        number = self._position + offset
        return self._tokens[number] if 0 <= number < len(self._tokens) else END

    def _take(self) -> Token:
        self._position += 1
        return self._peek(-1)

    def _accept(self, code: str) -> bool:
        found = self._peek().code == code
        self._position += found
        return found


def _constant(token: Token, params: Json) -> Any:
    if token.kind == "parameter":
        return params.get(token.text[1:].strip("`"), COMPUTED)
    if token.kind == "string":
        return re.sub(
            r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), token.text[1:-1]
        )
    if token.kind == "number":
        with suppress(ValueError):
            return int(token.text) if token.text.isdigit() else float(token.text)
    return _CONSTANTS.get(token.code, COMPUTED)
