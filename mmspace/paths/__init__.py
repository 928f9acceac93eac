"""Graphs in compressed rows, and the shortest-path engine behind every graph metric."""
