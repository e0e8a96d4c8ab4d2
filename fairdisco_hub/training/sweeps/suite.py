"""A suite file, and the runs that it stands for."""

import hashlib
import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.files import read_mapping
from fairdisco_hub.methods import check_method
from fairdisco_hub.records.settings import PROTOCOLS, PlannedRun, Suite
from fairdisco_hub.training.settings import check_choices, merge_settings, resolve

BUILT_IN = Path(__file__).with_name("suites")
AXES = {"method": "methods", "protocol": "protocols", "fold": "folds", "seed": "seeds"}
_NUMBER = re.compile(r"(?<==)-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def read_suite(name_or_file: str | Path) -> Suite:
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}
    path = built_in.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise FairDiscoError(
            f"There is no suite {name_or_file}. Give a file, or one of: {listing(built_in)}."
        )
    return Suite.validate_fields(read_mapping(path, "suite"), f"The suite {path}")


def plan(suite: Suite, overrides: dict[str, Any], seeds: int | None = None) -> list[PlannedRun]:
    """List every run once, with checked settings. Whole seeds come first, so that a stopped sweep is even."""
    for name in itertools.chain(suite.settings, *suite.method_settings.values(), *suite.vary):
        if name in AXES:
            raise FairDiscoError(f"In a suite, {name} is no setting. List its values under `{AXES[name]}`.")
    if seeds is not None and seeds < 1:
        raise FairDiscoError(f"A sweep needs at least 1 seed, and was given {seeds}.")
    if seeds and "seed" in overrides:
        raise FairDiscoError("--seeds and --set seed=... contradict each other. Give one.")
    suite = suite.model_copy(update={"seeds": range(seeds)} if seeds else {})
    suite = suite.model_copy(update={AXES[name]: [overrides[name]] for name in AXES if name in overrides})
    for method in suite.method_settings:
        check_method(method)
    for protocol in set(suite.protocols) - set(PROTOCOLS):
        raise unknown("protocol", protocol, PROTOCOLS)
    # Only the in-domain protocol has folds.
    splits = [
        (name, fold) for name in suite.protocols for fold in (suite.folds if name == "in-domain" else [0])
    ]
    combinations = sum(math.prod(map(len, grid.values())) for grid in suite.vary)
    count = len(suite.seeds) * len(splits) * len(suite.methods) * combinations
    if not 0 < count <= limits.SWEEP_RUNS:
        raise FairDiscoError(f"The suite has {count:,} runs. Give it between 1 and {limits.SWEEP_RUNS:,}.")
    points = [
        dict(zip(grid, values, strict=True))
        for grid in suite.vary
        for values in itertools.product(*grid.values())
    ]
    runs = {}
    for seed, (protocol, fold), method, point in itertools.product(
        suite.seeds, splits, suite.methods, points
    ):
        varied = {name: value for name, value in sorted(point.items()) if name not in overrides}
        name = ", ".join(
            filter(None, [method, suite.label, *(_show_setting(*item) for item in varied.items())])
        )
        axes = {"method": method, "protocol": protocol, "fold": fold, "seed": seed}
        settings = merge_settings(
            suite.settings, suite.method_settings.get(method, {}), varied, overrides, axes
        )
        check_choices(settings)
        leaf = f"fold{fold}-seed{seed}" if protocol == "in-domain" else f"seed{seed}"
        folder = Path("runs", protocol, _name_folder(name), leaf)
        runs[folder] = PlannedRun(name, folder, settings, varied)
    for run in runs.values():  # Only now, since it imports torch to check each method's options.
        resolve(run.settings)
    return list(runs.values())


def keep_earlier_names(runs: list[PlannedRun], out: Path) -> list[PlannedRun]:
    """The first release took `1e-3` for text and named a run so. Such a run keeps its name and its folder."""
    begun = {
        entry.with_name(_NUMBER.sub(lambda found: f"{float(found[0]):g}", entry.name)): entry.name
        for entry in out.glob("runs/*/*/")
    }

    def rename_as_stored(run: PlannedRun) -> PlannedRun:
        entry = run.folder.parent
        if (out / entry).exists() or out / entry not in begun:
            return run
        spellings = iter(_NUMBER.findall(begun[out / entry]))
        name = _NUMBER.sub(lambda found: next(spellings, found[0]), run.name)
        return replace(run, name=name, folder=entry.with_name(begun[out / entry]) / run.folder.name)

    return [rename_as_stored(run) for run in runs]


def _show_setting(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(_show_setting(*item) for item in sorted(value.items()))
    return f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"


def _name_folder(name: str) -> str:
    plain = re.sub(r"[^\w.=-]+", "_", name)
    return plain if len(plain) <= 120 else f"{plain[:100]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def take_shard(runs: list[PlannedRun], which: str | None) -> list[PlannedRun]:
    if which is None:
        return runs
    match = re.fullmatch(r"(\d+)/(\d+)", which.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise FairDiscoError(f"Cannot read --shard {which}. Write K/N with K from 1 to N, such as 1/4.")
    return runs[int(match[1]) - 1 :: int(match[2])]
