"""Figures and their uncertainty, in NumPy, from integer codes. An unknown group has the code -1."""
