"""Talweg: losses, queued training of dense networks, and the models that come of it."""
