"""Checks of users' arguments, arrays, labels and files."""
