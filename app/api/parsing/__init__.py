"""Parses request bodies, forms and query strings into typed data."""
