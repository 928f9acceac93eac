"""Optimal transport between weighted sets, given their costs."""
