"""From photographs to verdicts, whichever runtime gives the logits. Nothing here imports torch."""
