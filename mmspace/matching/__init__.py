"""Learned maps between two spaces: the objective, the map classes, the start and the training."""
