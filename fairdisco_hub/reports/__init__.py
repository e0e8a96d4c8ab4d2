"""Plots, pages, cards, boards and tables: figures in, something to read out."""
