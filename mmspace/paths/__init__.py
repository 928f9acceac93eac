"""Neighbour graphs, and the shortest-path engine behind every graph metric."""
