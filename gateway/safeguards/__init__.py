"""Approvals, limits, pins, breakers and alerts."""
