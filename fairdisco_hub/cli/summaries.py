"""Records as text for a terminal."""

from collections.abc import Sequence
from pathlib import Path

from fairdisco_hub.auditing.wording import cases_of, missed, with_interval
from fairdisco_hub.records.audit import Cases
from fairdisco_hub.records.leaks import attribute_sentences, describe_leaks
from fairdisco_hub.records.result import Probe, Record
from fairdisco_hub.reports import caveats
from fairdisco_hub.reports.api import audit
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.table import METRICS, Grid, as_text


def _probe_line(probe: Probe) -> str:
    if probe.linear is None:
        return f"There is no skin-type probe: {probe.reason}."
    return (
        f"Skin type can be read from the model's features, within each class, with a balanced accuracy of "
        f"{fraction(probe.linear)} by a linear classifier and {fraction(probe.nonlinear)} by a non-linear "
        f"one; chance is {fraction(probe.chance)}."
    )


def run_summary(record: Record, out: Path) -> str:
    lines = [_probe_line(record.probe or Probe()), *caveats.data_caveats(record.data)]
    if training := record.training:
        lines.append(
            f"Kept epoch {training.kept_epoch}; trained at {training.images_per_second:,.0f} images/s."
        )
    lines.append(f"The model is in {out / 'model'}. For plots: fairdisco audit {out} --html audit.html")
    return as_text([str(audit(out)), "\n".join(lines)])


def _missed(cases: Cases | None) -> str:
    return missed(cases) if cases else ""


def side_by_side(records: Sequence[Record]) -> str:
    audits = [record.audit for record in records]
    rows = []
    if all(one.cases for one in audits):
        rows.append([f"Missed {cases_of(audits[0].positive or '')}", *(_missed(one.cases) for one in audits)])
        for group in audits[0].groups:
            rows.append([f"  in type {group}", *(_missed(one.groups[group].cases) for one in audits)])
    rows += [
        [title, *(with_interval(one.metrics[name]) for one in audits)] for name, title in METRICS.items()
    ]
    probes = [record.probe or Probe() for record in records]
    title = f"Skin type read from the features (chance {fraction(probes[0].chance)})"
    rows.append([title, *(fraction(probe.linear) for probe in probes)])
    leaks = attribute_sentences({record.name: describe_leaks([record]) for record in records})
    return as_text(["\n".join(leaks), Grid(["", *(record.name for record in records)], rows)])
