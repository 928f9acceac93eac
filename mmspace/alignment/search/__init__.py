"""The search's loop, and the parts of it that serve every structure."""
