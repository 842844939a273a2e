"""Explains predictions with the interventional Shapley values of the original columns."""
