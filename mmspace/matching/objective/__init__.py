"""The objective of learned maps: its terms, its divergences, and the pass over all pairs."""
