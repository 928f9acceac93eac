"""Exact measurements of maps that are given."""
