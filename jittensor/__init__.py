"""Move tensor data at memory speed."""
