"""Gradio stores what is uploaded on disk. Here it is taken into memory, and deleted."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Upload:
    name: str
    contents: bytes


def use_private_folder() -> None:
    """Gradio's own upload folder is open to every user of the computer, and outlasts the app."""
    if not os.environ.get("GRADIO_TEMP_DIR"):
        os.environ["GRADIO_TEMP_DIR"] = folder = tempfile.mkdtemp(prefix="fairdisco-uploads-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def take(stored: str) -> Upload:
    """`stored` is the copy in Gradio's upload folder; Gradio refuses a path from anywhere else."""
    path = Path(stored)
    try:
        return Upload(path.name, path.read_bytes())
    finally:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # Its folder is named by a digest of the contents.
            path.parent.rmdir()
