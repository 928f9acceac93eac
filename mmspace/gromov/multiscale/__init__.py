"""Large spaces, from coarse to fine, with sparse plans and no table of all pairs."""
