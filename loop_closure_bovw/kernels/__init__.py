"""Compiling, SIMD vectors and descriptor distances: what the other kernels are built from."""
