"""Build the site of benchmark/results/ as `fairdisco leaderboard` does, with links to shipped weights."""

import argparse
import os
import sys
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.reports.boards.build import require_boards, write_site
from fairdisco_hub.reports.boards.folders import find_shipped
from fairdisco_hub.reports.boards.views import Leaderboard


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models-url", help="where model_cards/ is served; by default, in this checkout")
    parser.add_argument("--manual-url", help="the manual's page on the board; by default, in this checkout")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1], help="the checkout")
    parser.add_argument("--out", type=Path, help="the folder; benchmark/leaderboard by default")
    arguments = parser.parse_args()
    root, site = arguments.root, arguments.out or arguments.root / "benchmark/leaderboard"
    checkout = Path(os.path.relpath(root, site)).as_posix()
    try:
        folders = find_shipped(root, arguments.models_url or f"{checkout}/model_cards")
        manual = arguments.manual_url or f"{checkout}/docs/leaderboard.md"
        index = write_site(Leaderboard(require_boards(root / "benchmark/results"), folders, manual), site)
    except FairDiscoError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    print(f"Open {index.resolve().as_uri()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
