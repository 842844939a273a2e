"""Converts exceptions to RFC 9457 problem responses."""
