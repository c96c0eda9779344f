"""Reading around a node: its neighbours, paths to others, and where it came from."""
