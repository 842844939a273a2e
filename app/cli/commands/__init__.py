"""The commands of `talweg`. Each function's docstring is its help text."""
