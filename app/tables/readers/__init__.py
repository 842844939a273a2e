"""Readers that turn files and JSON rows into tables. `dispatch.read_table` reads any file.

Most functions take a `reference_format`: the format of a model's training table, or None. Its
column types apply to the new table, and its dialect resolves whatever is ambiguous.
"""
