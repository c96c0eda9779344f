"""Connecting agent clients to the gateway."""
