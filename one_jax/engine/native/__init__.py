"""Optional C++ kernels for a CPU. Each has a twin in JAX, which defines it and stands in for it."""
