"""From a name to a network. Only `catalogue` may be imported without paying for torch."""
