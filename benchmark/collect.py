"""Copy a sweep's records and outcomes, and nothing that holds an id, into benchmark/results/.

python benchmark/collect.py SWEEP && python benchmark/refresh.py
"""

import argparse
from pathlib import Path

from fairdisco_hub.files import slug, write_file
from fairdisco_hub.records.outcomes import outcomes_path
from fairdisco_hub.records.result import read_record

RESULTS = Path(__file__).resolve().with_name("results")


def collect(path: Path) -> None:
    record = read_record(path)
    fold = "" if record.data.fold is None else f"fold{record.data.fold}-"
    target = RESULTS / record.data.protocol / slug(record.name) / f"{fold}seed{record.training.seed}.json"
    # On one line, which is a third smaller.
    write_file(target, record.model_dump_json() + "\n", durable=False)
    write_file(outcomes_path(target), outcomes_path(path).read_bytes(), durable=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, help="sweeps or runs")
    found = [path for folder in parser.parse_args().folders for path in sorted(folder.rglob("result.json"))]
    # The copy inside a run's model has no outcomes beside it.
    records = [path for path in found if outcomes_path(path).exists()]
    for path in records:
        collect(path)
    print(f"Collected {len(records)} records.")
