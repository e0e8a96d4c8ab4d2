"""Exact and near copies among a dataset's images."""
