"""Fills `{{name}}` placeholders in a tool's arguments, so that a value stays a value in a query."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

type Quoting = Literal[
    "sql", "mysql", "clickhouse", "esql", "spl", "logql", "json", "lucene", "kql",
    "regex", "url", "identifier", "none"
]  # fmt: skip

OPEN_BRACES = "{{'{{'}}"
"""Stands for two literal braces."""

PLACEHOLDER = re.compile(r"\{\{\s*(?:'\{\{'|(?P<name>[^\W\d][\w-]*)\s*(?:\|\s*(?P<quoting>\w+)\s*)?)\s*\}\}")


class TemplateError(ValueError):
    """A placeholder has no value, or one that cannot be made safe where it stands."""


@dataclass(frozen=True)
class Language:
    quote: str
    """What goes around text that the template has not put in quotes."""
    escape: Callable[[str, str], str]
    """Makes text safe between a pair of the given quote."""
    quotes: str = "'\"`"
    backslashes: bool = True
    comment: str = ""


def _doubled(text: str, mark: str) -> str:
    return text.replace(mark, mark * 2)


def _backslashed(text: str, mark: str) -> str:
    return text.replace("\\", "\\\\").replace(mark, f"\\{mark}")


def _like_json(text: str, mark: str) -> str:
    if mark == '"':
        return json.dumps(text, ensure_ascii=False)[1:-1]
    if mark in text:
        raise ValueError(f"holds {mark}, which cannot be escaped there. Put the placeholder in double quotes")
    return text


def _mysql(text: str, mark: str) -> str:
    return _doubled(text if mark == "`" else text.replace("\\", "\\\\"), mark)


def _unquoted(text: str, mark: str) -> str:
    if mark in text or text.endswith("\\"):
        raise ValueError(
            f"would end the {mark} quotes around it. Name the query's language, as in `quoting: sql`, "
            "or set `quoting: none`"
        )
    return text


LANGUAGES: dict[str, Language] = {
    "sql": Language("'", _doubled, backslashes=False, comment=r"--[^\n]*|/\*.*?\*/"),
    "identifier": Language('"', _doubled, backslashes=False),
    "mysql": Language("'", _mysql, comment=r"(?:-- |#)[^\n]*|/\*.*?\*/"),
    "clickhouse": Language("'", _backslashed, comment=r"--[^\n]*|/\*.*?\*/"),
    "esql": Language('"', _like_json, quotes='"`', comment=r"//[^\n]*|/\*.*?\*/"),
    "logql": Language('"', _like_json, quotes='"`', comment=r"#[^\n]*"),
    "json": Language('"', _like_json, quotes='"'),
    "spl": Language('"', _backslashed, quotes='"'),
    "lucene": Language('"', _backslashed, quotes='"'),
    "kql": Language('"', _backslashed, quotes='"'),
}
_SQL = re.compile(r"\s*(?:SELECT|WITH)\s", re.IGNORECASE)
_UNNAMED = Language("", _unquoted, quotes="'\"")
_ENCODINGS: dict[str, Callable[[str], str]] = {
    "regex": re.escape,
    "url": lambda text: quote(text, safe=""),
    "none": str,
}
QUOTINGS = (*LANGUAGES, *_ENCODINGS)


def placeholders(template: object) -> Iterator[re.Match[str]]:
    if isinstance(template, str):
        yield from (found for found in PLACEHOLDER.finditer(template) if found["name"])
    elif isinstance(template, dict):
        for key, value in template.items():
            yield from placeholders([key, value])
    elif isinstance(template, list):
        for item in template:
            yield from placeholders(item)


def names_in(template: object) -> set[str]:
    return {found["name"] for found in placeholders(template)}


def literal(template: Any, keep: Collection[str] = ()) -> Any:
    """A template that fills in as exactly this value, but for the placeholders named in `keep`."""

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found["name"] in keep else found[0].replace("{{", OPEN_BRACES)

    if isinstance(template, dict):
        return {literal(key, keep): literal(value, keep) for key, value in template.items()}
    if isinstance(template, list):
        return [literal(item, keep) for item in template]
    return PLACEHOLDER.sub(escaped, template) if isinstance(template, str) else template


def like_literal(value: object) -> str:
    """Text that matches only itself in a `LIKE ... ESCAPE '!'` pattern."""
    return re.sub("[%_!]", r"!\g<0>", str(value))


def fill(template: Any, values: Mapping[str, Any], quoting: str | None = None) -> Any:
    """A placeholder that is a whole value keeps its type, and its key is left out if it has no value."""
    if isinstance(template, dict):
        return {
            _fill_text(key, values, "none") if isinstance(key, str) else key: filled
            for key, inner in template.items()
            if (filled := fill(inner, values, quoting)) is not None or inner is None
        }
    if isinstance(template, list):
        return [fill(item, values, quoting) for item in template]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    if whole and whole["name"] and not whole["quoting"]:
        return _value(whole["name"], values)
    return _fill_text(template, values, quoting)


def open_quote(text: str, quoting: str | None) -> str:
    """The quote that is still open at the end of `text`, if any."""
    language = LANGUAGES.get(quoting or "", _UNNAMED)
    escaped = r"\\.|" if language.backslashes else ""
    closed = [f"{mark}(?:{escaped}[^{mark}])*+{mark}" for mark in language.quotes]
    skipped = "|".join(filter(None, [language.comment, *closed, escaped.rstrip("|")]))
    tokens = re.finditer(f"{skipped}|(?P<open>[{language.quotes}])", text, re.DOTALL)
    return next((token["open"] for token in tokens if token["open"]), "")


def _fill_text(template: str, values: Mapping[str, Any], quoting: str | None) -> str:
    def replacement(found: re.Match[str]) -> str:
        name, own = found["name"], found["quoting"]
        if not name:
            return "{{"
        mark = open_quote(PLACEHOLDER.sub("_", template[: found.start()]), quoting or own)
        value = _value(name, values)
        # Dialects of SQL differ about backslashes, but all take a doubled quote.
        if mark == "'" and not (own or quoting) and _SQL.match(template) and _is_plain_text(value, template):
            return _doubled(value, mark)
        try:
            if own in ("regex", "url") and quoting in LANGUAGES:
                return _render(_render(value, own, mark), quoting, mark)
            return _render(value, own or quoting, mark)
        except ValueError as error:
            raise TemplateError(f"The value {str(value)[:80]!r} of {found[0]} {error}.") from None

    return PLACEHOLDER.sub(replacement, template)


def _is_plain_text(value: Any, template: str) -> bool:
    return isinstance(value, str) and not re.search(r"\\|--|/\*|#", template) and "\\" not in value


def _value(name: str, values: Mapping[str, Any]) -> Any:
    if name not in values:
        raise TemplateError(f"{{{{{name}}}}} is not a parameter. Use one of: {', '.join(sorted(values))}.")
    value = values[name]
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else value


def _render(value: Any, quoting: str | None, mark: str) -> str:
    language = LANGUAGES.get(quoting or "", _UNNAMED)
    if value is None and (mark or language is _UNNAMED):
        raise ValueError("cannot be part of a text. Give the parameter a value or a default")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if quoting in _ENCODINGS:
        return _ENCODINGS[quoting](text)
    if mark:
        return language.escape(text, mark)
    if quoting == "json":
        return json.dumps(value, ensure_ascii=False)
    if language is _UNNAMED:
        return text
    if isinstance(value, list):
        separator = " OR " if quoting in ("lucene", "kql") else ", "
        return separator.join(_render(item, quoting, "") for item in value) or "null"
    if isinstance(value, str | dict):
        return f"{language.quote}{language.escape(text, language.quote)}{language.quote}"
    # After a minus in the template, a negative number would start a comment.
    return f" {text}" if text.startswith("-") and "--" in language.comment else text
