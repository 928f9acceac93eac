"""Plumbing shared by every layer: compilation, threads, limits and argument checks."""
