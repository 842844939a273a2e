"""Drift: how unlabelled rows, and the predictions for them, differ from a model's training data.

`profiling` builds a model's profile, and `report` compares a table with it. Both bin the same
measures of `columns` and `predictions`. docs/drift.md describes the method.
"""
