"""The file format of a matching."""
