"""Metrics: each holds parameters, and fitting it to points gives an operator that solvers question."""
