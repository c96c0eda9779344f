"""Spawned agents: workspaces, runtimes and launchers."""
