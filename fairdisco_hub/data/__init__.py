"""Datasets: their sources, their tables and the protocols that split them."""
