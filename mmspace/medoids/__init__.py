"""The swap search for k centres, on an operator and its weights."""
