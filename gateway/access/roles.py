"""The roles that exist before any settings."""

from collections.abc import Sequence
from typing import Any

from gateway.features import Feature


def builtin_roles(features: Sequence[Feature]) -> dict[str, dict[str, Any]]:
    """As they would be written under `roles`. Each built-in tool says which of them have it."""
    roles: dict[str, dict[str, Any]] = {"admin": {"allow": ["*"]}, "agent": {}, "auditor": {}}
    for feature in features:
        roles |= {name: dict(role) for name, role in feature.roles.items()}
    for feature in features:
        for tool in feature.tools:
            for name in tool.roles:
                roles[name]["allow"] = [*roles[name].get("allow", []), tool.name]
    return roles
