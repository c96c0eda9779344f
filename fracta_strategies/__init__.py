"""What strategy authors and scripts import."""
