"""What may be in the graph: ontology families, read from YAML, kept in the graph and extended by agents."""
