"""Run what a suite plans, skipping what is finished and carrying on past what fails."""

import gc
import logging
import time
import traceback
from datetime import timedelta
from pathlib import Path
from typing import Any

from fairdisco_hub.data.combine import prepare_several
from fairdisco_hub.errors import message_for
from fairdisco_hub.models.precision import choose_device
from fairdisco_hub.records.settings import DataOptions, PlannedRun
from fairdisco_hub.training.run import train_model
from fairdisco_hub.training.run_folder import RunFolder, without_overwrite
from fairdisco_hub.training.settings import resolve

log = logging.getLogger(__name__)


def is_finished(run: PlannedRun, out: Path) -> bool:
    return RunFolder(out / run.folder).is_finished()


def run_all(runs: list[PlannedRun], data: list[str], out: Path, **how: Any) -> dict[Path, str]:
    """Train each run, and return the cause of each failure by the run's folder."""
    failures: dict[Path, str] = {}
    left, durations = sum(not is_finished(run, out) for run in runs), []
    log.info("%d runs, %d of them finished.", len(runs), len(runs) - left)
    if runs:
        # A missing device, or data that cannot be read at all, would fail every run in turn.
        choose_device(how.get("device"))
        options: DataOptions = resolve(runs[0].settings)
        prepare_several(data, options.model_copy(update={"protocol": "all", "fold": 0, "split": None}))
    for number, run in enumerate(runs, 1):
        fresh, started = not is_finished(run, out), time.monotonic()
        log.info("Run %d of %d: %s", number, len(runs), run.folder)
        try:
            # A finished run goes through too: resuming checks that its settings and data are still these.
            train_model(data, out / run.folder, name=run.name, resume=True, **how, **run.settings)
        except Exception as error:
            message = message_for(error)
            failures[run.folder] = without_overwrite(message or repr(error))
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
