"""What the operators of several metrics share."""
