"""From a name to a network. `catalogue`, `sources` and `weights` need no torch."""
