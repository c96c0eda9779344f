"""YAML as a person writes it: keys in their order, small things on one line, long text as a block."""

import re
from typing import Any

import yaml

_WIDTH = 100
_INLINE = 60
_NUMBER_LIKE = re.compile(r"[-+.0-9][0-9_.eE+-]*")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _is_small(values: Any) -> bool:
    return len(str(values)) <= _INLINE and not any(
        isinstance(value, dict | list) or "\n" in str(value) for value in values
    )


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    needs_quotes = "{{" in text or _NUMBER_LIKE.fullmatch(text)
    style = (
        "|"
        if "\n" in text
        else ('"' if '"' not in text and "\\" not in text else "'")
        if needs_quotes
        else None
    )
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, _is_small(items))


def _mapping(dumper: _Dumper, entries: dict[str, Any]) -> yaml.Node:
    inline = next(iter(entries), None) in ("type", "mode") and _is_small(list(entries.values()))
    return dumper.represent_mapping("tag:yaml.org,2002:map", entries.items(), inline)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)
_Dumper.add_representer(dict, _mapping)
_Dumper.add_multi_representer(float, lambda dumper, number: dumper.represent_float(float(number)))


def yaml_text(data: dict[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, width=_WIDTH * 10, sort_keys=False)
