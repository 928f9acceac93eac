"""What can be worked out from any operator."""
