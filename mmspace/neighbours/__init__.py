"""The one exact search for nearest neighbours, and the graphs that are built on it."""
