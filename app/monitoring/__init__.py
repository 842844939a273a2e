"""Monitors: predictions and labels that are joined by id, and their loss over time.

This package has the data structures and the algorithms. It reaches the database only through the
protocols in `blocks`.
"""
