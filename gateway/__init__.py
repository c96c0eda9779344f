"""The server: one path for every call. It knows no feature package by name."""
