"""Benchmarks of Talweg and of peer libraries. `python -m benchmarks` runs all but `soak`."""
