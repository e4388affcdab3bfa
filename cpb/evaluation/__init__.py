"""Judging boxes against the truth, and whether a guarantee holds."""
