"""Build the site of benchmark/results/ as `fairdisco leaderboard` does, with links to shipped weights."""

import argparse
import os
import sys
from pathlib import Path
from urllib.parse import quote

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.result import read_record
from fairdisco_hub.reports.boards.build import require_boards, write_site


def locate_weights(models: Path, address: str) -> dict[str, str]:
    """Give the address of each folder of weights under `models`, by their digest."""
    folders = (weights.parent for weights in sorted(models.glob("*/model.safetensors")))
    return {
        read_record(folder / "fairdisco/result.json").model.weights_digest: f"{address}/{quote(folder.name)}"
        for folder in folders
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models-url", help="where model_cards/ is served; by default, in this checkout")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1], help="the checkout")
    parser.add_argument("--out", type=Path, help="the folder; benchmark/leaderboard by default")
    arguments = parser.parse_args()
    site, models = arguments.out or arguments.root / "benchmark/leaderboard", arguments.root / "model_cards"
    address = arguments.models_url or Path(os.path.relpath(models, site)).as_posix()
    try:
        boards = require_boards(arguments.root / "benchmark/results")
        index = write_site(boards, site, locate_weights(models, address))
    except FairDiscoError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    print(f"Open {index.resolve().as_uri()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
