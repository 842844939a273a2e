"""The HTTP interface. No other package depends on HTTP."""
