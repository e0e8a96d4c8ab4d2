"""Write a model's list of training hashes again, in today's format, from the datasets that it was trained on.

    python benchmark/studies/rebuild_training_hashes.py MODEL DATA [DATA ...]

The list is replaced only if the new one covers exactly the same files.
"""

import sys
from pathlib import Path

from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.data.overlap import training_hashes
from fairdisco_hub.files import write_file
from fairdisco_hub.images.hash_lists import format_list, parse_list
from fairdisco_hub.models.storage import HASHES, RECORD
from fairdisco_hub.records.result import read_record
from fairdisco_hub.records.settings import DataOptions


def main(model, folders):
    record = read_record(model / RECORD)
    datasets = [part.data for part in record.datasets] or [record.data]
    if len(folders) != len(datasets):
        sys.exit(f"Give the folders of {', '.join(data.name for data in datasets)}, in that order.")
    lines = []
    for folder, data in zip(folders, datasets, strict=True):
        options = DataOptions(protocol=data.protocol, fold=data.fold or 0, split=data.split)
        lines += parse_list(training_hashes(prepare(folder, options))).lines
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
