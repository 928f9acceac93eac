"""Spaces made from spaces, and transport between two measures on one."""
