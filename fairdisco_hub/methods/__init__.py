"""One small class for each training method. A new one is a file and a line in `registry.py`."""

from fairdisco_hub.methods.registry import check_method, describe_method, method_class

__all__ = ["check_method", "describe_method", "method_class"]
