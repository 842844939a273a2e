"""Finds the periods in which the loss of a monitor is significantly above its reference."""
