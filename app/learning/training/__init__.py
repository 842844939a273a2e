"""Runs a job as a resumable, bitwise deterministic generator that does no I/O.

A `session` runs any `learning_rate_search`, the main run, `finalization` and the `diagnosis`. Each
run's trainer comes from the `trainer_factory`, and `checkpoint` serializes the session's state.
"""
