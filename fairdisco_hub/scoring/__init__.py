"""A model and a test set in, a result record out."""
