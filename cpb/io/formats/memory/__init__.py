"""Data that a Python program holds in memory."""
