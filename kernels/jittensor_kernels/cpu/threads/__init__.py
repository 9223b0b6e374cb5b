"""The threads that share a copy: how many may run, our own pool, and PyTorch's OpenMP threads."""
