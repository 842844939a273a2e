"""Request and response documents that exist only in HTTP."""
