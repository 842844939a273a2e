"""JSON rows: files, parsed values and request bodies. `reader` is the entry point."""
