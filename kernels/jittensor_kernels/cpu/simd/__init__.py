"""Vector code and raw memory accesses, written as LLVM instructions for kernels to call."""
