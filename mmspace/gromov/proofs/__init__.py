"""Exhaustive searches, which prove a value on small spaces."""
