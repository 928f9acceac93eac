"""k-barycentres of measures, under exact transport costs."""
