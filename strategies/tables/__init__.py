"""A caller's tables, and compiling their lineage into a strategy."""
