"""`fairdisco benchmark`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json

if TYPE_CHECKING:
    from fairdisco_hub.records.result import Record
    from fairdisco_hub.scoring.benchmark import BenchmarkResult

_MISSES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "positive_auc": "AUC"}
_FIGURES = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced", "eom": "EOM"}


def benchmark(
    data: Annotated[str, typer.Option(help=options.DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The folder for records and predictions.")],
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL...", help="Folders, runs, entry files, or Hub ids as owner/name[@revision]."
        ),
    ] = None,
    from_hub: Annotated[
        bool, typer.Option("--from-hub", help="Add every Hub model tagged fairdisco.")
    ] = False,
    label_map: options.LabelMap = None,
    name: Annotated[
        str | None, typer.Option(help="One name for all the models, to rank them as one entry.")
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(help="Call a row positive from this probability, or 'stored' for each model's own."),
    ] = None,
    keep_columns: Annotated[
        bool, typer.Option("--keep-columns", help="Copy the table's columns into the predictions.")
    ] = False,
    add_to_card: Annotated[
        bool, typer.Option("--add-to-card", help="Store the result with the model, and show it on its card.")
    ] = False,
    *,
    scoring_flags: options.ScoringFlags,
    data_flags: options.DataFlags,
    json: options.Json = False,
) -> None:
    """Test saved models (ours, timm's or transformers') on a dataset, and write a result for each."""
    from fairdisco_hub.records.settings import read_class_map
    from fairdisco_hub.scoring.benchmark import run_benchmark

    flags: dict[str, Any] = {**scoring_flags, **data_flags}
    results = run_benchmark(
        models or [],
        data=data,
        out=out,
        from_hub=from_hub,
        name=name,
        label_map=read_class_map(label_map or [], "label map"),
        threshold=threshold,
        keep_columns=keep_columns,
        add_to_card=add_to_card,
        **flags,
    )
    if json:
        print_json(
            [
                vars(result)
                | {
                    "path": result.path and str(result.path),
                    "record": result.record and result.record.model_dump(mode="json"),
                }
                for result in results
            ]
        )
    else:
        print(*_summary(results, out), sep="\n")
    if any(result.error for result in results):
        raise typer.Exit(2)


def _summary(results: "list[BenchmarkResult]", out: Path) -> list[str]:
    from fairdisco_hub.reports.caveats import data_caveats
    from fairdisco_hub.scoring.unseen import describe_seen

    records = [result.record for result in results if result.record]
    positives = sorted({record.audit.positive for record in records if record.audit.cases} - {None}, key=str)
    figures = (_MISSES if positives else {}) | _FIGURES
    header = [*(["Missed"] if positives else []), *figures.values(), "Tested", "Trained on"]
    table = [header] + [
        _cells(result.record, figures) if result.record else ["failed", *[""] * (len(header) - 1)]
        for result in results
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    names = ["Model", *(result.model for result in results)]
    lines = ["  ".join([*map(str.rjust, row, widths), name]) for row, name in zip(table, names, strict=True)]
    for result in results:
        seen = describe_seen(result.record.data, result.record.overlap) if result.record else []
        lines += [f"{result.model}: {sentence}" for sentence in seen]
    if len({record.data.test_digest for record in records}) > 1:
        lines.append("The models were tested on different rows or classes, so the lines do not compare.")
    if positives:
        thresholds = sorted({record.audit.threshold for record in records} - {None}, key=str)
        rule = f"its probability reaches {' or '.join(map(str, thresholds))}" if thresholds else ""
        rule = "its probability reaches the model's own threshold" if len(thresholds) > 1 else rule
        lines.append(
            f"Misses, sensitivity, specificity and AUC are for {' or '.join(map(str, positives))}, which is "
            f"predicted when {rule or 'it is the most probable class'}."
        )
    if records:
        folder = shlex.quote(str(out))
        lines += data_caveats(records[0].data)
        lines += [f"By group: fairdisco audit {folder}"] if len(results) == 1 else []
        lines.append(f"To rank them: fairdisco leaderboard {folder} --out BOARD")
    return lines


def _cells(record: "Record", figures: dict[str, str]) -> list[str]:
    from fairdisco_hub.auditing.wording import missed
    from fairdisco_hub.reports.pages import fraction

    audit = record.audit
    misses = [missed(audit.cases) if audit.cases else "-"] if "sensitivity" in figures else []
    values = [fraction(audit.metrics[name].value if name in audit.metrics else None) for name in figures]
    return [*misses, *values, f"{audit.n:,}", _trained_on(record)]


def _trained_on(record: "Record") -> str:
    if record.overlap is None:
        return "unknown"
    if record.overlap.images:
        return f"{record.overlap.images:,} counted"
    return f"{record.overlap.left_out:,} left out" if record.overlap.left_out else "0"
