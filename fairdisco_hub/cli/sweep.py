"""`fairdisco sweep`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fairdisco_hub.cli import options, train
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.progress import STDERR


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
    from fairdisco_hub.training import suite as suites

    if not (dry_run or (data and out)):
        raise FairDiscoError("A sweep needs --data and --out. To list its runs only, use --dry-run.")
    overrides = train.given_settings({**setting_flags, **source_flags})
    everything = suites.plan(suites.read_suite(suite), overrides, seeds)
    if out:
        everything = suites.as_begun(everything, out)
    runs = suites.shard(everything, shard)

    # Only now, so that a mistyped name is refused before torch is imported.
    from fairdisco_hub.reports.sweep import check_report, write_report
    from fairdisco_hub.training.sweep import is_finished, run_all

    failures, written = {}, []
    if data and out and not dry_run:
        check_report(out)
        try:
            failures = run_all(runs, data, out, device=device, tracker=tracker, threads=threads)
        except KeyboardInterrupt:
            raise train.stop_and_say_how_to_go_on() from None
        written = write_report(everything, out, left_out=failures)
        if not written and (out / "tables.md").exists():
            STDERR.print(f"Warning: No run is finished. The tables in {out} are those of an earlier sweep.")

    def status(run: suites.PlannedRun) -> str:
        return (
            "failed" if run.folder in failures else "finished" if out and is_finished(run, out) else "to do"
        )

    if json:
        listed = [
            {"name": run.name, "folder": run.folder.as_posix(), "settings": run.settings}
            | {"status": status(run), "error": failures.get(run.folder)}
            for run in runs
        ]
        print_json({"runs": listed, "written": [str(path) for path in written]})
    else:
        for run in runs:
            print(f"{status(run):9}{run.folder}  {failures.get(run.folder, '')}".rstrip())
        print(*(f"Wrote {path}" for path in written), f"{len(runs)} runs, {len(failures)} failed.", sep="\n")
    if failures:
        raise typer.Exit(1)
