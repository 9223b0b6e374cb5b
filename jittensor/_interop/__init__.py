"""The array libraries that need more than a view of memory: lazy, traced and stored arrays."""
