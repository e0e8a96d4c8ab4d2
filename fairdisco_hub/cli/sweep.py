"""`fairdisco sweep` and `fairdisco merge`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fairdisco_hub.cli import options, train
from fairdisco_hub.cli.output import print_json


def sweep(
    suite: Annotated[
        str,
        Argument(
            help="The runs to do: a YAML file, or standard, paper-table2, paper-table3, "
            "paper-table4 or paper-figure3."
        ),
    ],
    data: Annotated[
        list[str] | None, Option(help=f"{options.DATA_HELP} Repeat it to train on several.")
    ] = None,
    out: Annotated[Path | None, Option(help="The folder for the runs, tables and leaderboard.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, and train none.")] = False,
    shard: Annotated[str | None, Option(help="Do one share of the runs: 2/8 is the second of eight.")] = None,
    seeds: Annotated[
        int | None, Option(min=1, help="Train with this many seeds, from 0, in place of the suite's.")
    ] = None,
    *,
    setting_flags: train.SettingFlags,
    source_flags: options.SourceFlags,
    device: options.Device = None,
    tracker: train.Tracker = None,
    threads: train.Threads = None,
    json: options.Json = False,
) -> None:
    """Train every combination of methods, splits and settings in a suite, and write tables of the results."""
    from fairdisco_hub.training.sweeps.sweep import run_sweep

    how: dict[str, Any] = {"device": device, "tracker": tracker, "threads": threads}
    settings = train.gather_settings({**setting_flags, **source_flags})
    try:
        result = run_sweep(
            suite, data or None, out, dry_run=dry_run, shard=shard, seeds=seeds, **how | settings
        )
    except KeyboardInterrupt:
        raise train.stop_and_say_how_to_go_on() from None
    failed = sum(run.status == "failed" for run in result.runs)
    if json:
        listed = [vars(run) | {"folder": run.folder.as_posix()} for run in result.runs]
        print_json({"runs": listed, "written": [str(path) for path in result.written]})
    else:
        for run in result.runs:
            print(f"{run.status:9}{run.folder}  {run.error or ''}".rstrip())
        for path in result.written:
            print(f"Wrote {path}")
        print(f"{len(result.runs)} runs, {failed} failed.")
    if failed:
        raise typer.Exit(1)


def merge(
    runs: Annotated[list[Path], Argument(help="Runs on one frozen backbone, or a folder of them.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    name: Annotated[str | None, Option(help="Its name; the folder's by default.")] = None,
    json: options.Json = False,
) -> None:
    """Make one model from the mean of several runs' heads, such as five folds'."""
    from fairdisco_hub.training.sweeps.merging import merge_models

    model = merge_models(runs, out, name=name)
    if json:
        print_json({"model": str(out), "members": model.spec.members, "kinds": model.kinds})
    else:
        print(f"Wrote {out}, the mean of {model.spec.members} heads.")
        print("`fairdisco threshold` with --folds gives it an operating point, and figures for its card.")
