"""Solvers that compare finite spaces."""
