"""`fairdisco sweep`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fairdisco_hub.cli import options, train
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError


def sweep(
    suite: Annotated[str, Argument(help="A YAML file, standard, paper-table2|3|4 or paper-figure3.")],
    data: Annotated[str | None, Option(help=options.DATA_HELP)] = None,
    out: Annotated[Path | None, Option(help="The folder for the runs, tables and leaderboard.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, and train none.")] = False,
    shard: Annotated[str | None, Option(help="K/N: do every Nth run, from the Kth (1 to N).")] = None,
    backbone: train.Backbone = None,
    pretrained: train.Pretrained = None,
    epochs: train.Epochs = None,
    image_size: train.ImageSize = None,
    batch_size: train.BatchSize = None,
    assignments: train.Assignments = None,
    split: options.Split = None,
    classes: options.Classes = None,
    images: options.Images = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    patient_column: options.PatientColumn = None,
    skip_unreadable: options.SkipUnreadable = None,
    tracker: train.Tracker = None,
    threads: train.Threads = None,
    json: options.Json = False,
) -> None:
    """Train methods by protocols by folds by seeds by settings, and tabulate them."""
    flags = dict(locals())
    from fairdisco_hub.reports.sweeps import write_report
    from fairdisco_hub.training import suite as suites
    from fairdisco_hub.training.sweep import is_finished, run_all

    everything = suites.plan(suites.read_suite(suite), train.given_settings(flags))
    runs = suites.shard(everything, shard)
    failures, written = {}, []
    if not dry_run:
        if data is None or out is None:
            raise FairDiscoError("A sweep needs --data and --out. To list its runs only, use --dry-run.")
        try:
            failures = run_all(runs, data, out, tracker=tracker, threads=threads)
        except KeyboardInterrupt:
            raise train.stop_and_say_how_to_go_on() from None
        written = write_report(everything, out)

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
