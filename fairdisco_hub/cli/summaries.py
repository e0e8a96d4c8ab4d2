"""The commands that train and score end by printing these summaries."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fairdisco_hub.auditing.findings import list_data_caveats
from fairdisco_hub.auditing.wording import name_cases, phrase_group
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.leaks import attribute_sentences, describe_leaks
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import Overlap, Probe, Record
from fairdisco_hub.reports.api import audit
from fairdisco_hub.reports.caveats import describe_precancerous
from fairdisco_hub.reports.misses_at_a_glance import index_by_dataset, tabulate_levels
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.robustness import tabulate_robustness
from fairdisco_hub.reports.sections import (
    WITHOUT_PRECANCEROUS,
    count_missed,
    find_missable,
    list_misses,
    list_telling_misses,
    tabulate_operating_point,
)
from fairdisco_hub.reports.table import Cell, Quantity, ReportTable, format_text
from fairdisco_hub.scoring.benchmark import BenchmarkResult
from fairdisco_hub.scoring.unseen import describe_seen

# A line for each model has room for no more.
_BESIDE_THE_MISSES = ("accuracy", "balanced_accuracy", "eom")


def summarise_run(record: Record, out: Path) -> str:
    lines = [_describe_probe(record.probe or Probe()), *list_data_caveats(record.data)]
    if training := record.training:
        lines.append(
            f"Kept epoch {training.kept_epoch}; trained at {training.images_per_second:,.0f} images/s."
        )
    lines.append(f"The model is in {out / 'model'}. For plots: fairdisco audit {out} --html audit.html")
    return format_text([str(audit(out)), "\n".join(lines)])


def _describe_probe(probe: Probe) -> str:
    if probe.linear is None:
        return f"There is no skin-type probe: {probe.reason}."
    return (
        f"Skin type can be read from the model's features, within each class, with a balanced accuracy of "
        f"{fraction(probe.linear)} by a linear classifier and {fraction(probe.nonlinear)} by a non-linear "
        f"one; chance is {fraction(probe.chance)}."
    )


def compare_runs(records: Sequence[Record]) -> str:
    """Give each of several runs on one test set a column."""
    columns = [_list_figures(record) for record in records]
    rows = [[title, *(column.get(title, "") for column in columns)] for title in columns[0]]
    leaks = attribute_sentences({record.name: describe_leaks([record]) for record in records})
    return format_text(["\n".join(leaks), ReportTable("", ["", *(record.name for record in records)], rows)])


def _list_figures(record: Record) -> dict[str, Cell]:
    audit, probe = record.audit, record.probe or Probe()
    misses = {f"Missed {name_cases(str(audit.positive))}": audit.cases}
    misses |= {f"  in {phrase_group(audit, key)}": group.cases for key, group in audit.groups.items()}
    misses |= {f"  {name}": kind.cases for name, kind in find_missable(audit).items()}
    if audit.without_precancerous:
        misses[f"  {WITHOUT_PRECANCEROUS}"] = audit.without_precancerous.cases
    shown = [name for name in audit.metrics if not METRICS[name].needs_prevalence]
    return {
        **{title: count_missed(cases) for title, cases in misses.items() if cases},
        **{METRICS[name].title: Quantity.of(audit.metrics[name]) for name in shown},
        f"Skin type read from the features (chance {fraction(probe.chance)})": Quantity(probe.linear),
    }


def summarise_benchmark(results: Sequence[BenchmarkResult], out: Path) -> str:
    rows = [(one.model, _list_scores(one.record) if one.record else {"Tested": "failed"}) for one in results]
    note = "\n".join(_qualify_benchmark(results, out))
    changed = [
        replace(table, title=f"{one.model}: {table.title}")
        for one in results
        if one.record and one.record.robustness
        for table in tabulate_robustness(one.record.robustness)
    ]
    return format_text([ReportTable.from_rows("", "Model", rows, note=note).restyle(low=None), *changed])


def _list_scores(record: Record) -> dict[str, Cell]:
    audit = record.audit
    cells = list_misses(audit.cases, audit.metrics, audit.positive) if audit.cases else {}
    cells |= list_telling_misses(audit)
    cells |= {METRICS[name].title: Quantity.of(audit.metrics[name]) for name in _BESIDE_THE_MISSES}
    return cells | {"Tested": audit.n, "Trained on": _describe_overlap(record.overlap)}


def _describe_overlap(overlap: Overlap | None) -> str:
    if overlap is None:
        return "unknown"
    if overlap.images:
        return f"{overlap.images:,} counted"
    return f"{overlap.left_out:,} left out" if overlap.left_out else "0"


def _qualify_benchmark(results: Sequence[BenchmarkResult], out: Path) -> Iterator[str]:
    records = [result.record for result in results if result.record]
    for result in results:
        if result.record:
            for sentence in describe_seen(result.record.data, result.record.overlap):
                yield f"{result.model}: {sentence}"
    if len({record.data.test_digest for record in records}) > 1:
        yield "The models were tested on different rows or classes, so the lines do not compare."
    if positives := sorted({str(record.audit.positive) for record in records if record.audit.cases}):
        rule = "it is the most probable class"
        if thresholds := {record.audit.threshold for record in records} - {None}:
            threshold = thresholds.pop() if len(thresholds) == 1 else "the model's own threshold"
            rule = f"its probability reaches {threshold}"
            if any(record.audit.melanoma_threshold is not None for record in records):
                rule += ", or that of melanoma reaches its own"
        yield f"Misses and false alarms are for {' or '.join(positives)}, which is predicted when {rule}."
    yield from dict.fromkeys(line for record in records for line in describe_precancerous(record.audit))
    if records:
        yield from list_data_caveats(records[0].data)
        if len(results) == 1:
            yield f"By group: fairdisco audit {shlex.quote(str(out))}"
        yield f"To rank them: fairdisco leaderboard {shlex.quote(str(out))} --out BOARD"


def summarise_threshold(point: OperatingPoint) -> str:
    sure = " on these rows only: on new cases it falls short about half the time"
    if point.confidence:
        sure = f" with confidence {point.confidence:g}"
    before, after, melanoma = point.most_probable, point.at_threshold, point.melanoma_threshold
    also = "" if melanoma is None else f" and {melanoma} on that of melanoma"
    levels = tabulate_levels(index_by_dataset(point.levels), point.positive)
    how = "each fold judged by thresholds chosen without it" if point.folds else "on the rows that chose it"
    return format_text(
        [
            f"Threshold {point.threshold} on the probability of {point.positive}{also}, for a sensitivity of "
            f"{point.target_sensitivity:g}{' in every group' if point.every_group else ''}{sure}.",
            replace(levels, title=f"What each stored sensitivity finds and flags, {how}"),
            tabulate_operating_point(point),
            f"Specificity goes from {fraction(before.specificity.value)} to "
            f"{fraction(after.specificity.value)}: {after.false_alarms:,} false alarms in place of "
            f"{before.false_alarms:,}.\n"
            "To test it on other images: fairdisco benchmark ... --threshold stored",
        ]
    )
