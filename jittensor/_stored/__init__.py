"""Arrays in files and datasets: the memory limit, and copies that stream within it."""
