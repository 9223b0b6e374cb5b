"""Other libraries' arrays: how to read one as an address, and how to make one for a result."""
