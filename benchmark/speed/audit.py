"""The audit against fairlearn's bootstrap, with diagnoses, at a million rows and at 114 classes.

python benchmark/speed/audit.py [fairlearn] [diagnoses] [scale]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import Table, csv
from sklearn.metrics import accuracy_score

import fairdisco_hub
from fairdisco_hub.tables.diagnoses import KINDS, MALIGNANT_KINDS

ROWS = 3_203
SHARES = (0.18, 0.30, 0.21, 0.17, 0.10, 0.04)
# The command, in a process of its own. VmHWM starts afresh there; getrusage would inherit this one's peak.
CHILD = """
import json, re, sys, time
from pathlib import Path
import fairdisco_hub.reports.api
from fairdisco_hub.cli.app import main
start = time.perf_counter()
try:
    main(["audit", sys.argv[1], "--json"])
except SystemExit as stop:
    assert not stop.code
peak = int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
print(json.dumps([time.perf_counter() - start, peak, "torch" in sys.modules]), file=sys.stderr)
"""


def synthetic_predictions(rows: int, classes: int, patients: bool = False) -> pd.DataFrame:
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    scores = np.exp(random.standard_normal((rows, classes)) + (1 + np.log(classes)) * np.eye(classes)[labels])
    owners = random.integers(rows // 3, size=rows) if patients else np.arange(rows)
    table = pd.DataFrame(scores / scores.sum(axis=1, keepdims=True)).round(6).add_prefix("prob_")
    about = {
        "id": [f"{row:032x}" for row in range(rows)],
        "label": labels,
        "group": random.choice(6, rows, p=SHARES)[owners] + 1,
        "prediction": scores.argmax(axis=1),
    }
    return pd.concat([pd.DataFrame(about | ({"patient": owners} if patients else {})), table], axis="columns")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def against_fairlearn() -> None:
    from fairlearn.metrics import MetricFrame  # The other parts run without it.

    table = synthetic_predictions(ROWS, 3)
    fairdisco_hub.audit(table)  # Imports are left out on both sides.
    ours = float(np.median([seconds(lambda: fairdisco_hub.audit(table)) for _ in range(5)]))
    theirs = seconds(
        lambda: MetricFrame(
            metrics=accuracy_score,
            y_true=table["label"],
            y_pred=table["prediction"],
            sensitive_features=table["group"],
            n_boot=1_000,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
    )
    print(f"| {ROWS:,} synthetic rows | Seconds |\n|---|---|")
    print(f"| fairlearn's MetricFrame, accuracy, 1,000 resamples | {theirs:.2f} |")
    print(f"| The full audit | {ours:.3f} |\n\nRatio: {theirs / ours:.0f}\n")


def with_diagnoses() -> None:
    """Time both audits in turn, in CPU seconds, so that other work on the machine counts for little."""

    def time_audit(table: pd.DataFrame) -> float:
        start = time.process_time()
        fairdisco_hub.audit(table, positive=1)
        return time.process_time() - start

    print("| Synthetic rows | CPU seconds without diagnoses | With | Ratio |\n|---|---|---|---|")
    for rows, patients in ((ROWS, False), (ROWS, True), (100_000, False), (100_000, True)):
        plain, random = synthetic_predictions(rows, 3, patients), np.random.default_rng(1)
        cancers, others = (
            random.choice(kinds, rows) for kinds in np.split(np.array(KINDS), [len(MALIGNANT_KINDS)])
        )
        tables = plain, plain.assign(diagnosis=np.where(plain["label"] == 1, cancers, others))
        # The first round pays for the imports.
        rounds = [list(map(time_audit, tables)) for _ in range(8)][1:]
        without, diagnosed = np.median(rounds, axis=0)
        case = f"{rows:,}" + (", patients" if patients else "")
        print(f"| {case} | {without:.3f} | {diagnosed:.3f} | {diagnosed / without:.2f} |", flush=True)
    print()


def at_scale() -> None:
    print(
        "| `fairdisco audit` on a CSV | Seconds after imports | Peak GB | Imports torch |\n|---|---|---|---|"
    )
    times = []
    for rows, classes, patients in (
        (100_000, 3, False),
        (10**6, 3, False),
        (10**6, 3, True),
        (16_012, 114, False),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "predictions.csv"
            csv.write_csv(Table.from_pandas(synthetic_predictions(rows, classes, patients)), path)
            child = subprocess.run(
                [sys.executable, "-c", CHILD, path], capture_output=True, text=True, check=True
            )
        taken, peak, torch = json.loads(child.stderr.splitlines()[-1])
        times.append(taken)
        case = f"{rows:,} rows, {classes} classes" + (", patients" if patients else "")
        print(f"| {case} | {taken:.2f} | {peak / 1e9:.2f} | {'yes' if torch else 'no'} |", flush=True)
    print(f"\nTen times the rows: {times[1] / times[0]:.1f} times as long")


if __name__ == "__main__":
    parts = {"fairlearn": against_fairlearn, "diagnoses": with_diagnoses, "scale": at_scale}
    for name in sys.argv[1:] or parts:
        parts[name]()
