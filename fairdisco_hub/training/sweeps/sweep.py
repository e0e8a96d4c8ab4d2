"""Run what a suite plans, skipping what is finished and carrying on past what fails.

Torch is imported late, so that a mistyped name is refused at once.
"""

import gc
import logging
import time
import traceback
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from fairdisco_hub.errors import FairDiscoError, explain_error
from fairdisco_hub.records.settings import PlannedRun
from fairdisco_hub.training.settings import check_names, resolve
from fairdisco_hub.training.sweeps.suite import keep_earlier_names, plan, read_suite, take_shard

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweptRun:
    """One run of a sweep. Its folder lies under the sweep's, and `error` is the cause of its failure."""

    name: str
    folder: Path
    settings: dict[str, Any]
    status: Literal["finished", "failed", "to do"]
    error: str | None = None


@dataclass(frozen=True)
class SweepResult:
    """The runs of a sweep, or of its shard, and the tables and pages that were written."""

    runs: list[SweptRun]
    written: list[Path]


def run_sweep(
    suite: str | Path,
    data: Any = None,
    out: str | Path | None = None,
    *,
    dry_run: bool = False,
    shard: str | None = None,
    seeds: int | None = None,
    device: str | None = None,
    tracker: str | None = None,
    threads: int | None = None,
    **settings: Any,
) -> SweepResult:
    """Train every run of a suite that is not finished, and write tables of the results into `out`.

    A run that fails does not stop the others.

    Args:
        suite: A YAML file, or the name of a built-in suite such as `standard`.
        data: Whatever `train_model` takes.
        dry_run: List the runs, and train none. It needs neither `data` nor `out`.
        shard: One share of the runs: `"2/8"` is the second of eight.
        seeds: Train with this many seeds, from 0, in place of the suite's.
        settings: As `train_model` takes them. They override the suite's.
    """
    if not dry_run and (data is None or out is None):
        raise FairDiscoError("A sweep needs --data and --out. To list its runs only, use --dry-run.")
    check_names(settings)
    planned = plan(read_suite(suite), settings, seeds)
    folder = None if out is None else Path(out)
    if folder:
        planned = keep_earlier_names(planned, folder)
    runs = take_shard(planned, shard)

    failures, written = {}, []
    if folder and not dry_run:
        from fairdisco_hub.reports.sweep import check_report, write_report

        check_report(folder)
        sources = list(data) if isinstance(data, list | tuple) else [data]
        failures = _train_each(runs, sources, folder, device=device, tracker=tracker, threads=threads)
        written = write_report(planned, folder, left_out=failures)
        if not written and (folder / "tables.md").exists():
            log.warning("No run is finished. The tables in %s are those of an earlier sweep.", folder)
    return SweepResult([_describe_run(run, folder, failures.get(run.folder)) for run in runs], written)


def _describe_run(run: PlannedRun, out: Path | None, error: str | None) -> SweptRun:
    if error:
        return SweptRun(run.name, run.folder, run.settings, "failed", error)
    is_finished = out and _is_finished(run, out)
    return SweptRun(run.name, run.folder, run.settings, "finished" if is_finished else "to do")


def _is_finished(run: PlannedRun, out: Path) -> bool:
    from fairdisco_hub.training.run_folder import RunFolder

    return RunFolder(out / run.folder).is_finished()


def _train_each(runs: list[PlannedRun], data: list[Any], out: Path, **how: Any) -> dict[Path, str]:
    """Train each run, and return the cause of each failure by the run's folder."""
    from fairdisco_hub.data.combine import prepare_several
    from fairdisco_hub.models.precision import choose_device
    from fairdisco_hub.training.launcher import read_launch
    from fairdisco_hub.training.run import train_model
    from fairdisco_hub.training.run_folder import ResumeError

    failures: dict[Path, str] = {}
    left, durations = sum(not _is_finished(run, out) for run in runs), []
    log.info("%d runs, %d of them finished.", len(runs), len(runs) - left)
    if runs:
        # A refused launch, a missing device, or data that cannot be read would fail every run in turn.
        read_launch()
        choose_device(how.get("device"))
        options = resolve(runs[0].settings)
        prepare_several(data, options.model_copy(update={"protocol": "all", "fold": 0, "split": None}))
    for number, run in enumerate(runs, 1):
        fresh, started = not _is_finished(run, out), time.monotonic()
        log.info("Run %d of %d: %s", number, len(runs), run.folder)
        try:
            # A finished run goes through too: resuming checks that its settings and data are still these.
            train_model(data, out / run.folder, name=run.name, resume=True, **how, **run.settings)
        except Exception as error:
            message = error.advise() if isinstance(error, ResumeError) else explain_error(error)
            failures[run.folder] = message or repr(error)
            log.warning(
                "%s failed: %s", run.folder, failures[run.folder] if message else traceback.format_exc()
            )
        gc.collect()
        left -= fresh
        if fresh and run.folder not in failures:
            durations.append(time.monotonic() - started)
            estimate = timedelta(seconds=round(left * sum(durations) / len(durations)))
            log.info("%d runs and about %s left in the sweep.", left, estimate)
    return failures
