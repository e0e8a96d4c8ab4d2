"""The network, its saved form, prediction and the timm entries."""
