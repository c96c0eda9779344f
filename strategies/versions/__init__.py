"""Which strategies exist: immutable versions, where they come from, and which one a name means."""
