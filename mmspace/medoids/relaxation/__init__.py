"""The Lagrangian relaxation, and the annealing and proofs that it guides."""
