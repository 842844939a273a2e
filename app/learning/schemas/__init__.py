"""The JSON documents of jobs and comparisons: requests, resolved specs and results."""
