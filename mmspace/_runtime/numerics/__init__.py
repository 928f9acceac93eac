"""Arithmetic that holds at any magnitude, and in any order of the points."""
