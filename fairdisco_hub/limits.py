"""The largest input that is accepted. docs/formats.md lists the same numbers."""

from pathlib import Path

from fairdisco_hub.errors import FairDiscoError

MEBIBYTE = 2**20
GIBIBYTE = 2**30

IMAGE_PIXELS = 120_000_000
IMAGE_BYTES = 512 * MEBIBYTE
TABLE_BYTES = 512 * MEBIBYTE
TABLE_ROWS = 5_000_000
TABLE_COLUMNS = 5_000
TABLE_CELLS = 50_000_000
TABLE_LINE_LENGTH = 1_000_000
ZIP_MEMBERS = 500_000
ZIP_UNPACKED_BYTES = 200 * GIBIBYTE
ZIP_RATIO = 100
CLASSES = 1_000
GROUPS = 100
CONFIG_BYTES = 4 * MEBIBYTE
RECORD_BYTES = 32 * MEBIBYTE
WEIGHTS_BYTES = 8 * GIBIBYTE
ONNX_BYTES = 2 * GIBIBYTE
SWEEP_RUNS = 10_000
HUB_MODELS = 1_000


def check_size(path: Path, limit: int, kind: str) -> None:
    """Refuse a file that is missing or larger than `limit` bytes, before any of it is read."""
    if not path.is_file():
        raise FairDiscoError(f"There is no {kind} at {path}. Check the path.")
    size = path.stat().st_size
    if size > limit:
        raise FairDiscoError(
            f"{path} is {size / MEBIBYTE:,.0f} MiB; the limit for a {kind} is {limit / MEBIBYTE:,.0f} MiB. "
            "Check that it is the right file, or make it smaller."
        )
