"""A checkpoint and a test set in, a result record out."""
