"""The records under a folder, and which of them are repeats of one experiment."""

import json
import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.outcomes import Outcomes, outcomes_path, read_outcomes
from fairdisco_hub.records.result import Record, read_record

log = logging.getLogger(__name__)

# These say which repeat a run is, or where its files lay, and not what was tried.
_NOT_THE_EXPERIMENT = ("seed", "fold", "images")


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    record: Record
    outcomes: Outcomes

    @property
    def seed(self) -> int | None:
        return self.record.training.seed if self.record.training else None

    @property
    def experiment(self) -> dict[str, str]:
        """All that must agree before two runs are pooled or averaged."""
        record = self.record
        facts: dict[str, Any] = {"kind": record.kind, "method": record.model.method}
        facts |= {"backbone": record.model.backbone} | record.settings
        for name, value in list(facts.items()):
            if isinstance(value, dict):
                facts |= {f"{name}.{key}": item for key, item in facts.pop(name).items()}
        if record.training is None:
            facts["weights"] = record.model.weights_digest[:8]
        return {name: str(value) for name, value in facts.items() if name not in _NOT_THE_EXPERIMENT}


def read_runs(results: Path) -> list[Run]:
    """Every record under `results`, with its outcomes. Weights scored twice on one test set count once."""
    if not results.is_dir():
        raise FairDiscoError(f"There is no folder {results}. Give the folder that holds runs or records.")
    found = [_read_run(path) for path in sorted(results.rglob("*.json")) if _is_record(path)]
    runs: dict[tuple[object, ...], Run] = {}
    # A run's own record comes first, since it has the probe.
    for run in sorted(found, key=lambda run: run.record.kind != "training"):
        record = run.record
        key = (
            record.name,
            record.model.weights_digest,
            record.data.protocol,
            record.data.test_digest,
            run.seed,
        )
        if runs.setdefault(key, run) is not run:
            log.info("%s repeats %s, and is counted once.", run.path, runs[key].path)
    return list(runs.values())


def by_experiment(runs: list[Run]) -> dict[str, list[Run]]:
    """Runs by entry name. Where one name covers different settings, each gets the difference in its name."""
    by_name: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        by_name[run.record.name][json.dumps(run.experiment, sort_keys=True)].append(run)
    entries = {}
    for name, variants in sorted(by_name.items()):
        experiments = [repeats[0].experiment for repeats in variants.values()]
        differing = sorted(
            setting
            for setting in {setting for experiment in experiments for setting in experiment}
            if len({experiment.get(setting) for experiment in experiments}) > 1
        )
        if differing:
            log.warning(
                "The records named %r differ in %s, so they are listed apart.", name, listing(differing)
            )
        for experiment, repeats in zip(experiments, variants.values(), strict=True):
            difference = ", ".join(f"{key}={experiment[key]}" for key in differing if key in experiment)
            title = f"{name} ({difference})" if difference else name
            if title in entries:
                raise FairDiscoError(f"Two different entries would both be called {title!r}. Rename one.")
            _refuse_repeats(title, repeats)
            entries[title] = repeats
    return entries


def _refuse_repeats(name: str, runs: list[Run]) -> None:
    seen: dict[tuple[str, int | None], Run] = {}
    for run in runs:
        first = seen.setdefault((run.record.data.test_digest, run.seed), run)
        if first is not run:
            raise FairDiscoError(
                f"{first.path} and {run.path} are both {name!r} with one test set, seed and settings, but "
                "with different weights. One run cannot count twice: remove one, or give it another name."
            )


def _is_record(path: Path) -> bool:
    if outcomes_path(path).is_file():
        return True
    in_a_saved_model = path.parent.name == "fairdisco" and (path.parent.parent / "config.json").is_file()
    if in_a_saved_model or not path.is_file() or path.stat().st_size > limits.RECORD_BYTES:
        return False
    try:
        contents = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        log.warning("%s is not valid JSON, and is left out.", path)
        return False
    return isinstance(contents, dict) and "audit" in contents


def _read_run(path: Path) -> Run:
    record, outcomes = read_record(path), read_outcomes(path)
    stated = record.audit.metrics["accuracy"].value if "accuracy" in record.audit.metrics else None
    counted = (outcomes.label == outcomes.prediction).mean()
    if len(outcomes) != record.audit.n or stated is None or abs(counted - stated) > 1e-4:
        raise FairDiscoError(
            f"{path} does not agree with its outcomes, which hold {len(outcomes):,} images at an accuracy "
            f"of {counted:.4f}. Score the model again."
        )
    return Run(path, record, outcomes)
