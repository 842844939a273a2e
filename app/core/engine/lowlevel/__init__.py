"""Numba extensions: typed records, raw memory access, SIMD, matrix products and atomics."""
