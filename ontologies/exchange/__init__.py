"""Files in and out, for the command line. It reaches the graph only through the tools."""
