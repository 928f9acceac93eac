"""Jobs of many tasks: distances between many spaces, and quantities over sample sizes."""
