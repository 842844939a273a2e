"""Numerical code: losses, metrics and the training engine. Operates on arrays and does no I/O."""
