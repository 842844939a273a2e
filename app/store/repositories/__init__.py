"""One repository for each resource. Each method is one query or one transaction."""
