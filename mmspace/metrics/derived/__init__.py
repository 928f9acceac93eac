"""The metrics of spaces that are made from other spaces."""
