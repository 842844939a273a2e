"""The `talweg` command: it starts the API and the workers, and is an HTTP client of the API."""
