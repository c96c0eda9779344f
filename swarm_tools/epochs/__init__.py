"""Agents that pursue one objective in ticks."""
