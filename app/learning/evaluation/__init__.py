"""Scores models on labelled rows, and ranks the jobs of a comparison."""
