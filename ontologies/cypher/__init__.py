"""Cypher that callers write. It is screened before the store sees it, and bounded while it runs."""
