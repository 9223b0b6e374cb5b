"""Native functions that Python calls as builtins. They hold the GIL and read objects in place."""
