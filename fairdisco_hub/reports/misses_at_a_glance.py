"""The short tables that lead a card: whom and what one rule misses, and what each stored level finds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from fairdisco_hub.auditing.wording import capitalise, name_cases
from fairdisco_hub.records.audit import Audit, Cases
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.operating_point import Level, Performance
from fairdisco_hub.reports.sections import list_misses, name_metric
from fairdisco_hub.reports.table import Cell, Count, Quantity, ReportTable
from fairdisco_hub.tables import SCALES
from fairdisco_hub.tables.diagnoses import MELANOMA, NOT_NEOPLASTIC, PRECANCEROUS_KINDS
from fairdisco_hub.tables.groups import Banding

_MOST_BANDS = 8


@dataclass(frozen=True)
class Glance:
    """One test set's counts under one rule."""

    title: str
    overall: Cases
    kinds: Mapping[str, Cases]
    banding: Banding
    bands: Mapping[str, Cases]

    @classmethod
    def of_audit(cls, title: str, audit: Audit, data: DataInfo) -> Self:
        assert audit.cases
        banding = Banding(data.scale, data.attribute, data.group_names)
        kinds = {name: kind.cases for name, kind in audit.diagnoses.items()}
        groups = {name: group.cases for name, group in audit.groups.items() if group.cases}
        return cls(title, audit.cases, kinds, banding, _add_up_bands(banding, groups))

    @classmethod
    def of_performance(cls, title: str, found: Performance) -> Self:
        banding = Banding(found.scale or "categories", found.attribute, {})
        return cls(title, found.overall, found.kinds, banding, _add_up_bands(banding, found.bands))

    def list_cancers(self, positive: str) -> dict[str, Count]:
        """Count the missed cases: melanomas and the rest apart, where melanomas are known."""
        whole, melanoma = self.overall, self.kinds.get(MELANOMA)
        if not (melanoma and melanoma.positives):
            return {capitalise(name_cases(positive)): Count(whole.missed, whole.positives)}
        rest = Count(whole.missed - melanoma.missed, whole.positives - melanoma.positives)
        others = {"Other cancers": rest} if rest.whole else {}
        return {"Melanomas": Count(melanoma.missed, melanoma.positives), **others}

    def list_bands(self) -> dict[str, Count]:
        """Count the missed cases of every band of the scale, or else of the groups that fare worst."""
        counts = dict.fromkeys(self.banding.bands, Count(0, 0))
        counts |= {band: Count(cases.missed, cases.positives) for band, cases in self.bands.items()}
        worst = sorted(counts, key=lambda band: -counts[band].value / max(counts[band].whole, 1))
        return {self.banding.in_words(band): counts[band] for band in counts if band in worst[:_MOST_BANDS]}


def _add_up_bands(banding: Banding, groups: Mapping[str, Cases]) -> dict[str, Cases]:
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for group, cases in groups.items():
        sums[banding.band_of(group)].update({name: getattr(cases, name) for name in Cases.model_fields})
    return {band: Cases(**counts) for band, counts in sums.items()}


def _format_share(count: Count) -> str:
    return f"{count} ({count.value / count.whole:.0%})" if count.whole else str(count)


def _title_false_alarms(positive: str) -> str:
    return "Benign lesions flagged" if positive == "malignant" else "Other cases flagged"


def tabulate_glances(glances: Sequence[Glance], positive: str) -> ReportTable:
    """Give each test set a column: melanoma first, the other cancers, each band, and the false alarms."""
    parts = [
        [{f"{name} missed": count for name, count in one.list_cancers(positive).items()} for one in glances],
        [{f"Missed in {name}": count for name, count in one.list_bands().items()} for one in glances],
        [
            {_title_false_alarms(positive): Count(one.overall.false_alarms, one.overall.negatives)}
            for one in glances
        ],
    ]
    rows: list[list[Cell]] = [
        [name, *(_format_share(column[name]) if name in column else "" for column in part)]
        for part in parts
        for name in _list_keys(part)
    ]
    notes = [SCALES[one.banding.scale].direction for one in glances if one.bands and one.banding.bands]
    if any(one.kinds[kind].positives for one in glances for kind in PRECANCEROUS_KINDS if kind in one.kinds):
        notes.append("Actinic keratoses, which are precancerous, count among the cancers.")
    if positive == "malignant":
        notes += filter(None, map(_describe_mostly_rashes, glances))
    if any(len(one.bands) > _MOST_BANDS for one in glances):
        notes.append(f"Only the {_MOST_BANDS} groups that fare worst are shown.")
    return ReportTable("", ["", *(one.title for one in glances)], rows, " ".join(dict.fromkeys(notes)))


def _describe_mostly_rashes(glance: Glance) -> str | None:
    """Rashes are easier to tell from cancer than moles are, so they flatter the share that is flagged."""
    whole, rashes = glance.overall, glance.kinds.get(NOT_NEOPLASTIC)
    if not (rashes and whole.negatives / 2 < rashes.negatives < whole.negatives):
        return None
    growths = Count(whole.false_alarms - rashes.false_alarms, whole.negatives - rashes.negatives)
    return (
        f"Most benign lesions ({glance.title}) are no growths, but rashes and the like. "
        f"Of the growths, it flags {_format_share(growths)}."
    )


def _list_keys(columns: Iterable[Mapping[str, object]]) -> list[str]:
    """List each once, as they come, but with melanoma first."""
    names = dict.fromkeys(name for column in columns for name in column)
    return sorted(names, key=lambda name: not name.startswith("Melanomas"))


def tabulate_levels(tests: Mapping[str, Mapping[float, Performance]], positive: str) -> ReportTable:
    """Say what each sensitivity finds and flags in each of the `tests`, which are given by their titles."""
    rows = [
        (sensitivity, Glance.of_performance(title, levels[sensitivity]))
        for sensitivity in sorted({sensitivity for levels in tests.values() for sensitivity in levels})
        for title, levels in tests.items()
        if sensitivity in levels
    ]
    cancers = _list_keys(glance.list_cancers(positive) for _, glance in rows)

    def list_cells(glance: Glance) -> list[Cell]:
        missed = glance.list_cancers(positive)
        found = {name: _format_share(Count(one.whole - one.value, one.whole)) for name, one in missed.items()}
        alarms = Count(glance.overall.false_alarms, glance.overall.negatives)
        return [glance.title, *(found.get(name, "") for name in cancers), _format_share(alarms)]

    header = [
        "Sensitivity",
        "Test set",
        *(f"{name} found" for name in cancers),
        _title_false_alarms(positive),
    ]
    return ReportTable(
        "", header, [[f"{sensitivity:g}", *list_cells(glance)] for sensitivity, glance in rows]
    )


def index_by_dataset(levels: Iterable[Level]) -> dict[str, dict[float, Performance]]:
    """Sort levels' figures by dataset, and then by sensitivity."""
    tests: dict[str, dict[float, Performance]] = defaultdict(dict)
    for level in levels:
        for found in level.datasets:
            tests[found.name][level.sensitivity] = found
    return dict(tests)


def tabulate_performance(found: Performance, positive: str) -> ReportTable:
    """Give one dataset's figures in full, with their intervals."""
    banding = Banding(found.scale or "categories", found.attribute, {})
    parts = [*found.kinds.items(), *((banding.heading(band), one) for band, one in found.bands.items())]
    rows = [(name, list_misses(one, dict(one), positive)) for name, one in [*parts, ("(all)", found.overall)]]
    table = ReportTable.from_rows(found.name, "", rows).drop_empty_columns()
    area = Quantity.of(found.positive_auc)
    interval = area.format_interval(" ({} to {})")
    note = f"{name_metric('positive_auc', positive)}: {area.format_value()}{interval}."
    return ReportTable(table.title, table.header, table.rows, "" if area.value is None else note)
