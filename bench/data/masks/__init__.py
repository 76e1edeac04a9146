"""From label files and shapes to raw values, which a task then gives a meaning."""
