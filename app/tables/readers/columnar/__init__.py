"""Parquet and Arrow. Importing these modules imports pyarrow, which adds 50 MB to a process."""
