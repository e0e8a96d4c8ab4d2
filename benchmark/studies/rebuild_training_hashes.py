"""Write a model's list of training hashes again, in today's format, from the datasets that it was trained on.

    python benchmark/studies/rebuild_training_hashes.py MODEL DATA [DATA ...]

MODEL is a folder such as RUN/model. The list is replaced only if the new one covers exactly the same files.
"""

import sys
from pathlib import Path

from fairdisco_hub.data.overlap import list_training_hashes
from fairdisco_hub.files import write_file
from fairdisco_hub.images.hash_lists import format_list, parse_list
from fairdisco_hub.models.storage import HASHES
from fairdisco_hub.scoring.checkpoint import load_checkpoint
from fairdisco_hub.scoring.labels import Rule
from fairdisco_hub.scoring.own_split import ModelData


def main(model: Path, folders: list[Path]) -> None:
    checkpoint = load_checkpoint(model)
    lines: list[str] = []
    for folder in folders:
        # As its run split them, since today's defaults may deal other rows to training.
        prepared, _, _ = ModelData(folder, {}).prepare_for(checkpoint, Rule())
        lines += parse_list(list_training_hashes(prepared)).lines
    rebuilt = format_list(lines)
    old, new = parse_list((model / HASHES).read_bytes()).contents, parse_list(rebuilt).contents
    if old != new:
        sys.exit(f"Nothing was written. Missing files: {len(old - new):,}. Extra: {len(new - old):,}.")
    write_file(model / HASHES, rebuilt)
    print(f"{model / HASHES} lists the same {len(new):,} files.")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), [Path(folder) for folder in sys.argv[2:]])
