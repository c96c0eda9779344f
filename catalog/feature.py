"""Registers the catalog with the gateway."""

from catalog.resolve import resolve_server
from gateway.toolkit.feature import Feature

feature = Feature(resolve_server=resolve_server)
