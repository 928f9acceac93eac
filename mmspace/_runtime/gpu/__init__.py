"""The GPU, and the kernels that run on it."""
