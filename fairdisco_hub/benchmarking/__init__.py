"""Checkpoints in, result records out."""
