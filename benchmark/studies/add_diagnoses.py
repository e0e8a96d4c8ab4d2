"""Add each row's diagnosis to outcomes that were stored without it, and to a saved model's results.

    python benchmark/studies/add_diagnoses.py DATA [DATA ...] [--model FOLDER ...]

Outcomes hold no ids, so a record's test rows are rebuilt from its dataset's table and its split. They are
used only if they have the record's test digest. No photograph is read, and no prediction or score changes.
Boards count by diagnosis from the outcomes, so the records stay as they are. A card reads its model's own
results, so those of each `--model` are completed from the outcomes of the same weights.
"""

import argparse
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from fairdisco_hub.auditing.audit import complete_audit
from fairdisco_hub.auditing.findings import list_findings
from fairdisco_hub.data.protocols import digest_rows
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.data.splits import split_rows
from fairdisco_hub.files import write_file
from fairdisco_hub.models.storage import RECORD
from fairdisco_hub.predictions.from_runs import from_outcomes
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.later_tests import LATER_TESTS, LaterTests
from fairdisco_hub.records.outcomes import encode_diagnoses, store_outcomes
from fairdisco_hub.records.result import read_record, write_record
from fairdisco_hub.records.runs import Run, find_runs
from fairdisco_hub.records.settings import DataOptions

RESULTS = Path(__file__).resolve().parents[1] / "results"


def rebuild_test_rows(source: Source, data: DataInfo) -> pd.DataFrame | None:
    """Give a record's test rows in the order of its outcomes, or None if the table gives other rows."""
    options = DataOptions(
        protocol=data.protocol,
        fold=data.fold or 0,
        split=data.split,
        keep_unknown_groups=bool(data.unknown_groups_kept),
    )
    rows = split_rows(source, options).rows
    rows = rows[(rows["split"] == "test") & rows["path"].notna()].sort_values("id")
    groups = rows["group"].astype(object).where(rows["group"].notna(), None)
    digest = digest_rows(rows["id"], rows["label"].replace(data.class_map), groups)
    return rows if digest == data.test_digest else None


def add_to_outcomes(runs: list[Run], folders: list[Path]) -> list[Run]:
    """Store the diagnoses of the runs that lack them, and list those for which that cannot be done."""

    @cache
    def open_sources(classes: int | None) -> dict[str, Source]:
        sources = (open_source(folder, DataOptions(classes=classes)) for folder in folders)
        return {source.about.name: source for source in sources}

    test_rows: dict[str, pd.DataFrame | None] = {}
    left = []
    for run in (run for run in runs if run.outcomes.diagnosis is None):
        data = run.record.data
        if data.test_digest not in test_rows:
            source = open_sources(len(data.classes)).get(data.name)
            test_rows[data.test_digest] = None if source is None else rebuild_test_rows(source, data)
        if (rows := test_rows[data.test_digest]) is None or "diagnosis" not in rows:
            left.append(run)
        else:
            names, codes = encode_diagnoses(rows)
            store_outcomes(run.path, replace(run.outcomes, diagnoses=names, diagnosis=codes))
    return left


def add_to_model(folder: Path, runs: list[Run]) -> None:
    record = read_record(folder / RECORD)
    own = [run for run in runs if run.record.model.weights_digest == record.model.weights_digest]

    def complete(data: DataInfo, audit: Audit) -> Audit:
        for run in own:
            same = run.record.data.test_digest == data.test_digest and run.record.audit.cases == audit.cases
            if same and not audit.diagnoses:
                read = from_outcomes(data.name, run.outcomes, run.record)
                audit = complete_audit(audit, read).model_copy(update={"format": 2})
                audit.findings = list_findings(audit, read)
        print(f"{folder.name} on {data.name}: {len(audit.diagnoses)} diagnoses.")
        return audit

    record.audit = complete(record.data, record.audit)
    for result in record.datasets:
        result.audit = complete(result.data, result.audit)
    write_record(record, folder / RECORD)
    if (path := folder / LATER_TESTS).is_file():
        later = LaterTests.read_file(path, "list of later tests", "Copy it again.")
        for test in later.results:
            test.audit = complete(test.data, test.audit)
        write_file(path, later.text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+", type=Path, help="the folder of each dataset")
    parser.add_argument("--model", action="append", default=[], type=Path, help="a saved model's folder")
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    runs = find_runs([arguments.results])
    left = add_to_outcomes(runs, arguments.data)
    for run in left:
        print(f"{run.path}: no dataset that was given has its test rows with diagnoses.", file=sys.stderr)
    print(f"Outcomes with diagnoses: {len(runs) - len(left):,} of {len(runs):,}.")
    completed = find_runs([arguments.results]) if arguments.model else []
    for folder in arguments.model:
        add_to_model(folder, completed)
    return 1 if left else 0


if __name__ == "__main__":
    sys.exit(main())
