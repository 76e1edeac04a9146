"""Which images belong together, and which split each is in."""
