"""Local searches, which improve a start."""
