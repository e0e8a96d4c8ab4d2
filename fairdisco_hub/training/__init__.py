"""The one accelerate loop, and what it reads and writes."""
