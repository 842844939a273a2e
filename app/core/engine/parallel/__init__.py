"""Multithreading. Results are bitwise identical for any thread count."""
