"""Finds indicators in text, as whole values or whole words: 10.0.0.1 is not in 10.0.0.12."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

_DEFANGED = {r"[\[({](?:\.|dot)[\])}]": ".", r"\[(:|://|@)\]": r"\1", r"\[at\]": "@", r"^hxxp": "http"}
_DOMAIN = re.compile(r"(?:[\w-]+\.)+[a-z][\w-]+")
_PHRASES = re.compile(r"""[^\s"'<>,;|()]+""")
_WORDS = re.compile(r"[\w.-]+")
_ADDRESSES = re.compile(
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|(?<![\w:])[\da-f]{0,4}:[\da-f]{0,4}:[\da-f:.]*"
)


def refanged(indicator: str) -> str:
    text = indicator.strip().lower()
    for pattern, plain in _DEFANGED.items():
        text = re.sub(pattern, plain, text)
    return text.removeprefix("*.").rstrip(".")


class Watchlist:
    def __init__(self, indicators: Iterable[str]) -> None:
        self._exact: set[str] = set()
        self._networks: dict[IPv4Network | IPv6Network, set[str]] = defaultdict(set)
        for indicator in indicators:
            try:
                self._networks[ip_network(indicator, strict=False)].add(indicator)
            except ValueError:
                self._exact.add(indicator)
        self._prefixes = {(network.version, network.prefixlen) for network in self._networks}

    def found_in(self, value: str) -> set[str]:
        text = value.strip().lower()
        return self._exact.intersection(_candidates(text)).union(self._networks_in(text))

    def _networks_in(self, text: str) -> Iterator[str]:
        for candidate in _ADDRESSES.findall(text) if self._networks else ():
            with suppress(ValueError):
                address = ip_address(candidate.rstrip("."))
                for version, length in self._prefixes:
                    if version == address.version:
                        yield from self._networks.get(ip_network((address, length), strict=False), ())


def _candidates(text: str) -> Iterator[str]:
    yield text
    for phrase in _PHRASES.findall(text):
        yield from (phrase, phrase.partition("?")[0])
    for dotted in _WORDS.findall(text):
        word = dotted.strip(".")
        yield word
        if len(word) <= 253 and _DOMAIN.fullmatch(word):
            labels = word.split(".")
            yield from (".".join(labels[cut:]) for cut in range(1, len(labels) - 1))
