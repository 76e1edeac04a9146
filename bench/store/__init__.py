"""What a project keeps: `project` knows its paths, and `history` reads and writes the `records` in its `database`."""
