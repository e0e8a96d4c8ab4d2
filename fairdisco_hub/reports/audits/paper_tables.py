"""An audit and a comparison as tables for a paper."""

from collections.abc import Iterator, Sequence

from fairdisco_hub.auditing.predictions import Predictions
from fairdisco_hub.auditing.verdicts import LOWER_IS_BETTER
from fairdisco_hub.auditing.wording import TITLES, group_phrase, p_number, with_interval
from fairdisco_hub.files import slug
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Change, Comparison
from fairdisco_hub.records.leaks import is_contaminated
from fairdisco_hub.reports.audits.shown import Layout
from fairdisco_hub.reports.cards import caveats
from fairdisco_hub.reports.latex import Cell, LatexTable, how_trained
from fairdisco_hub.reports.pages import fraction

_INTERVALS = "Brackets hold 95% intervals."
_BOLD = "Bold marks the better model where a paired test gives p under 0.05; DPM is never marked."


def audit_tables(layout: Layout, read: Predictions) -> Iterator[LatexTable]:
    about = [*layout.summary, *_test_set([read]), how_trained({"the model": read.records}), *layout.notes]
    for section in (*layout.leading, *layout.sections):
        if section.grid.rows and not section.folded:
            caption = [f"{layout.title}: {section.title}.", *about, section.caption, _INTERVALS]
            rows = [[Cell(text) for text in row] for row in section.grid.rows]
            yield LatexTable(
                slug(f"{section.title} {layout.title}"), " ".join(caption), section.grid.header, rows
            )


def comparison_table(
    comparison: Comparison, layout: Layout, a: Sequence[Predictions], b: Sequence[Predictions]
) -> LatexTable:
    clean = not any(is_contaminated(record) for seed in (*a, *b) for record in seed.records)

    def row(title: str, name: str, change: Change) -> list[Cell]:
        real = clean and name != "dpm" and change.p_value is not None and change.p_value < LEVEL
        b_is_better = ((change.value or 0) > 0) != (name in LOWER_IS_BETTER)
        return [
            Cell(title),
            Cell(fraction(change.a), bold=real and not b_is_better),
            Cell(fraction(change.b), bold=real and b_is_better),
            Cell(with_interval(change, "+")),
            Cell(p_number(change.p_value)),
        ]

    by_group = "sensitivity" if comparison.positive else "accuracy"
    rows = []
    for name, change in comparison.metrics.items():
        if change.a is not None:
            rows.append(row(TITLES[name], name, change))
        if name == by_group:
            rows += [
                row(f"{TITLES[name]}, {group_phrase(comparison, key)}", name, getattr(group, name))
                for key, group in comparison.groups.items()
            ]
    trained = {
        letter: [record for seed in side for record in seed.records] for letter, side in (("A", a), ("B", b))
    }
    caption = [
        f"{layout.title}.",
        *(line if line.endswith(".") else f"{line}." for line in layout.summary),
        *_test_set([*a, *b]),
        how_trained(trained),
        *layout.notes,
        f"{_INTERVALS} They count the spread between seeds where there are several.",
        _BOLD if clean else "Neither model is marked as better.",
    ]
    label = slug(f"compare {a[0].model or 'a'} {b[0].model or 'b'} {a[0].data or ''}")
    return LatexTable(label, " ".join(caption), ["Figure", "A", "B", "B minus A", "p"], rows)


def _test_set(seeds: Sequence[Predictions]) -> list[str]:
    """What the records beside the predictions say of the split; nothing for a bare table."""
    records = [record for seed in seeds for record in seed.records]
    if not records:
        return []
    data, folds = records[0].data, sorted({one.data.fold for one in records if one.data.fold is not None})
    parts = [f"Protocol {data.protocol}", *[f"split {data.split}"] * bool(data.split)]
    parts += [f"fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}"] * bool(folds)
    return [f"{', '.join(parts)}.", *caveats.data_caveats(data)]
