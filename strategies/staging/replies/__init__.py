"""Finds the rows in whatever a server sends. Pure functions over one reply, with no types and no I/O."""
