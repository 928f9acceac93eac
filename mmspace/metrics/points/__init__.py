"""What a space holds: how points are read, stored and merged."""
