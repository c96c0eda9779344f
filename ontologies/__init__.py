"""The shared graph: ontologies, provenance, undo and retrieval."""
