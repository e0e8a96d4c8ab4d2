"""Models that are not ours, each made to give probabilities to the one inference loop."""
