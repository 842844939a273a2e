"""Use cases. Routes and workers call these, and they call the store, the queue and `learning`."""
