"""OAuth towards backends."""
