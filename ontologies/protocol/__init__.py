"""The graph-update protocol: whoever reads backend data records what it found."""
