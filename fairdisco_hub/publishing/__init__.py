"""A model goes out, and is checked on arrival."""
