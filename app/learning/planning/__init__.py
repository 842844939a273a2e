"""Resolves a job request into a spec and prepared data.

`resolver.resolve_job` runs the stages in order:

warm_start       fills the request from the spec of the model in `start_from`
prepared_data    fits the target, splits the rows (`holdout`) and fits the features
spec_builder     fills the remaining fields from `defaults` and validates them (`registries`)
memory_estimate  estimates the job's peak memory
reasons          explains each default

`comparison` runs the same stages for a parameter grid, and prepares the data only once.
"""
