"""Audits of one model and comparisons of two: their figures, their sentences and their pages."""
