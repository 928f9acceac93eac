"""Speed, memory and quality, each beside its peers. Run a module with ``python -m benchmarks.<name>``."""
