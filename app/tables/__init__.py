"""Tabular data: file readers, type inference, feature and target encoding, and splits."""
