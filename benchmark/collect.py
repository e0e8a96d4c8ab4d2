"""Copy the records and outcomes of runs and benchmarks, and nothing with an id, into benchmark/results/.

python benchmark/collect.py FOLDER... && python benchmark/refresh.py

A record takes the place of one with the same name, test set and seed: that is the same run, done again.
"""

import argparse
import sys
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import slug, write_file
from fairdisco_hub.records.outcomes import outcomes_path
from fairdisco_hub.records.result import read_record
from fairdisco_hub.records.runs import Run, find_runs

RESULTS = Path(__file__).resolve().with_name("results")


def place_of(run: Run) -> Path:
    """Name a record's file as DATASET/PROTOCOL/ENTRY/RUN.json."""
    record, data = run.record, run.record.data
    parts = [] if data.fold is None else [f"fold{data.fold}"]
    if record.kind == "benchmark":
        parts.append("scored" if run.trained_fold is None else f"scored-from-fold{run.trained_fold}")
    parts.append(record.model.weights_digest[:8] if run.seed is None else f"seed{run.seed}")
    return Path(slug(data.name), data.protocol, slug(record.name), "-".join(parts) + ".json")


def collect(folders: list[Path], results: Path) -> int:
    wanted: dict[Path, Run] = {}
    for run in find_runs(folders):
        target = results / place_of(run)
        if (first := wanted.setdefault(target, run)) is not run:
            raise FairDiscoError(f"{first.path} and {run.path} would both be {target}. Rename one entry.")
        if target.exists() and _identity(Run(target, read_record(target), run.outcomes)) != _identity(run):
            raise FairDiscoError(f"{run.path} would replace {target}, which is of another test set or model.")
    for target, run in wanted.items():
        # On one line, which is a third smaller.
        write_file(target, run.record.model_dump_json() + "\n", durable=False)
        write_file(outcomes_path(target), outcomes_path(run.path).read_bytes(), durable=False)
    return len(wanted)


def _identity(run: Run) -> tuple[object, ...]:
    return run.record.name, run.test_set, run.trained_on, "threshold" in run.record.settings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, help="sweeps, runs, or folders from `benchmark`")
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    try:
        print(f"Collected {collect(arguments.folders, arguments.results)} records.")
    except FairDiscoError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
