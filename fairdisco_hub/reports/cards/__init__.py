"""Model cards: a result record in, Markdown and a plot out."""
