"""Gradio stores what is uploaded on disk. Here it is taken into memory, and deleted."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Upload:
    name: str
    contents: bytes


def take(stored: str) -> Upload:
    """`stored` is the copy in Gradio's upload folder; Gradio refuses a path from anywhere else."""
    path = Path(stored)
    try:
        return Upload(path.name, path.read_bytes())
    finally:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # Its folder is named by a digest of the contents.
            path.parent.rmdir()
