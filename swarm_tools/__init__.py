"""Presence, mail, workspaces, runtimes, epochs and consensus."""
