"""Datasets as people have them, decoded once into a cache and split by a protocol."""
