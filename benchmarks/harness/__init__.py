"""Processes, servers, an HTTP client and timers. The benchmarks and the tests both use them."""
