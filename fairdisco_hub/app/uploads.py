"""Gradio stores what is uploaded on disk. Here it is taken into memory, and deleted."""

import atexit
import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError

_TOKEN = re.compile(r"[0-9a-f]{32}")
_NAME_BYTES = 200


@dataclass(frozen=True)
class Upload:
    name: str
    contents: bytes


def use_private_folder() -> None:
    """Gradio's own upload folder is open to every user of the computer, and outlasts the app."""
    if not os.environ.get("GRADIO_TEMP_DIR"):
        os.environ["GRADIO_TEMP_DIR"] = folder = tempfile.mkdtemp(prefix="fairdisco-uploads-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def take(stored: str, name: str, folder: str) -> Upload:
    """Take what drop_box.js put into Gradio's upload `folder`: a file that starts with its name, a token.

    `stored` and `name` are the browser's words, so no other file is read or deleted.
    """
    path = Path(stored).resolve()
    if not (path.parent.parent == Path(folder).resolve() and _TOKEN.fullmatch(path.name) and path.is_file()):
        raise FairDiscoError("The upload is no longer there. Drop the file again.")
    try:
        with path.open("rb") as file:
            file.seek(len(path.name))
            return Upload(_tidy_name(name), file.read())
    finally:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # Its folder is named by a digest of the contents.
            path.parent.rmdir()


def _tidy_name(name: str) -> str:
    """Make a name that any disk takes for one file, with the suffix that says what kind of table it is."""
    plain = re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name)
    return plain.encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore").strip(". ") or "upload"
