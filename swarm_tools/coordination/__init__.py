"""Presence, mail, leases and consensus."""
