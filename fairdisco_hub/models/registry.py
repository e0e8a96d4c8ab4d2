"""Our entries in the timm registry."""
