"""Predictions in, figures and findings out. No HTML and no plots."""
