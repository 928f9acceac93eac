"""Fréchet k-means on any space, and what is built on it."""
