"""Pretrained networks, from timm's registry, a folder or the Hub."""
