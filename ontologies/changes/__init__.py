"""Validated, attributed and reversible writes.

A write reads the elements that it concerns, decides without I/O (`validation`, `planning`, `reversal`), and
commits the result with its before-images in one statement, which fails if anyone else wrote in between.
"""
