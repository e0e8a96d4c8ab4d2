"""Whatever `DATA` is, read into a `Source`."""
