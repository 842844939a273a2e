"""A trained model, its file format and its predictions."""
