"""The strategy engine and its library."""
