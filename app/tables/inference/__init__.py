"""Type inference and parsing: converts the raw columns that readers produce to typed columns."""
