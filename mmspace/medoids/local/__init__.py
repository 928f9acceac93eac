"""Local search by swaps."""
