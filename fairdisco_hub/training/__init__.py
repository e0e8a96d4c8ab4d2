"""The one accelerate loop, what it reads and writes, and sweeps of it."""
