"""Write a model's list of training hashes again, in today's format, from the datasets that it was trained on.

    python benchmark/studies/rebuild_training_hashes.py MODEL DATA [DATA ...]

MODEL is a folder such as RUN/model. The list is replaced only if the new one covers exactly the same files.
"""

import sys
from pathlib import Path

import pandas as pd

from fairdisco_hub.data.dataset import Prepared, prepare
from fairdisco_hub.data.overlap import training_hashes
from fairdisco_hub.data.splits import NAMED_SPLITS
from fairdisco_hub.files import write_file
from fairdisco_hub.images.hash_lists import format_list, parse_list
from fairdisco_hub.models.storage import HASHES, RECORD
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.result import Record, read_record
from fairdisco_hub.records.settings import DataOptions

COLUMNS = ("image_column", "label_column", "group_column", "patient_column")
RULES = ("keep_unknown_groups", "find_duplicates", "skip_unreadable", "class_map", "encoding")


def prepare_as_trained(folder: Path, data: DataInfo, record: Record, run_split: Path) -> Prepared:
    """Read a dataset by the run's own rules, since today's defaults would deal other rows to training."""
    alone = not record.datasets
    rules = {name: record.settings.get(name) for name in (RULES + COLUMNS if alone else RULES)}
    named = data.split if data.split in NAMED_SPLITS else None
    options = DataOptions.from_arguments(protocol=data.protocol, fold=data.fold, split=named, **rules)
    if alone and run_split.is_file():
        listed = pd.read_csv(run_split, dtype=str, keep_default_na=False).set_index("id")["split"]
        return prepare(folder, options, stored_split=listed)
    return prepare(folder, options)


def main(model: Path, folders: list[Path]) -> None:
    record = read_record(model / RECORD)
    datasets = [part.data for part in record.datasets] or [record.data]
    if len(folders) != len(datasets):
        sys.exit(f"Give the folders of {', '.join(data.name for data in datasets)}, in that order.")
    lines: list[str] = []
    for folder, data in zip(folders, datasets, strict=True):
        prepared = prepare_as_trained(folder, data, record, model.resolve().with_name("split.csv"))
        lines += parse_list(training_hashes(prepared)).lines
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
