"""Runs strategies unattended: each window once, with no overlap."""
