"""A dataset's summary is shown to people as text and as one self-contained page, which say the same."""

import textwrap
from itertools import starmap
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.findings import SMALL_CELL
from fairdisco_hub.errors import listing
from fairdisco_hub.records.data import COPIES, CellCounts, DuplicateSearch, JointSummary, Summary
from fairdisco_hub.reports import pages
from fairdisco_hub.reports.caveats import explain_group_titles
from fairdisco_hub.reports.labels import fit_row, measure_labels, wrap_labels
from fairdisco_hub.reports.table import ReportTable, format_text
from fairdisco_hub.tables import shown_group

_PLOTTED_CLASSES = 12
_TABLED_CLASSES = 12
_TABLED_DIAGNOSES = 20
_LISTED_FILES = 20
_COLUMNS_ABREAST = 9
_HEADER_WIDTH = 56
_SPLIT_TITLES = {"train": "Training split", "validation": "Validation split", "test": "Test split"}


class Topic(NamedTuple):
    title: str
    lines: list[str]
    warns: bool = False


class DataReport(NamedTuple):
    """This is said of one dataset, or of several together."""

    headline: str
    leading: list[Topic]
    counts: list[list[ReportTable]]
    """Each table comes in blocks of columns that fit a sheet of paper."""
    closing: list[Topic]
    summary: Summary | None = None


def format_summary(summary: Summary | JointSummary) -> str:
    def wrap(line: str, start: str = "- ") -> str:
        return textwrap.fill(
            start + line, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )

    def list_points(topics: list[Topic]) -> list[str]:
        return ["\n".join([topic.title, *map(wrap, topic.lines)]) for topic in topics]

    blocks = []
    for part in _describe_all(summary):
        tables = map(format_text, part.counts)
        blocks += [wrap(part.headline, ""), *list_points(part.leading), *tables, *list_points(part.closing)]
    return "\n\n".join(blocks)


def render_summary(summary: Summary | JointSummary) -> str:
    parts = _describe_all(summary)
    plots = [_plot_summary(part.summary) if part.summary else {} for part in parts]
    return pages.render("data_check.html", name=summary.name, parts=parts, plots=plots)


def _describe_all(summary: Summary | JointSummary) -> list[DataReport]:
    if isinstance(summary, Summary):
        return [_describe_dataset(summary, searched=summary.duplicates is not None)]
    together = [f"They meet in the classes {listing(summary.classes, 12)}."] if summary.classes else []
    if summary.duplicates is None and summary.datasets[0].copies is not None:
        together.append(
            "Identical files and rescaled copies were looked for across them. "
            "--find-duplicates FILE also finds crops and look-alikes."
        )
    stops = [f"{one.name}: see below." for one in summary.datasets if one.obstacles]
    leading = [
        Topic("Training would not start", [*summary.obstacles, *stops], warns=True),
        Topic("Together", [*summary.notes, *together]),
        Topic("Duplicates", _describe_search(summary.duplicates, several=True)),
    ]
    headline = f"{summary.name}: {sum(one.usable_rows for one in summary.datasets):,} rows in use."
    parts = [_describe_dataset(one, searched=summary.duplicates is not None) for one in summary.datasets]
    return [DataReport(headline, _drop_empty(leading), [], []), *parts]


def _drop_empty(topics: list[Topic]) -> list[Topic]:
    return [topic for topic in topics if topic.lines]


def _describe_dataset(summary: Summary, *, searched: bool) -> DataReport:
    split = [summary.protocol, summary.split, None if summary.fold is None else f"fold {summary.fold}"]
    headline = (
        f"{summary.name}{' (generated pictures)' if summary.synthetic else ''}: {summary.table_rows:,} rows, "
        f"{summary.usable_rows:,} in use under {', '.join(filter(None, split))}."
    )
    stops = [line for obstacle in summary.obstacles for line in obstacle.splitlines()]
    skipped = [] if stops else [f"{name}: {fault}" for name, fault in summary.unreadable.items()]
    scale = [explain_group_titles(summary.scale)] if summary.groups and summary.scale != "categories" else []
    leading = [
        Topic("Training would not start", _shorten(stops), warns=True),
        Topic("How the table was read", [summary.read_as] if summary.read_as else []),
        Topic("Findings", summary.findings),
        Topic("Duplicates", _describe_search(summary.duplicates)),
        Topic("Notes", [*summary.notes, *scale]),
        Topic("Unreadable images, skipped", _shorten(skipped), warns=True),
    ]
    closing = _drop_empty(_describe_rest(summary, searched))
    return DataReport(headline, _drop_empty(leading), _tabulate_counts(summary), closing, summary)


def _shorten(lines: list[str]) -> list[str]:
    """Cut a long list short. The last line stays, since it may give the remedy."""
    rest = len(lines) - _LISTED_FILES - 1
    return lines if rest < 2 else [*lines[:_LISTED_FILES], f"{rest:,} more, which --json lists.", lines[-1]]


def _describe_search(search: DuplicateSearch | None, *, several: bool = False) -> list[str]:
    if search is None:
        return []
    use = (
        f"{search.across_datasets:,} lie across two datasets. Where such a pair crosses the split, "
        "remove one image from its table."
        if several
        else "Beside the table as duplicates.csv, that file keeps each cluster on one side."
    )
    return [
        f"{search.pairs:,} pairs: {search.exact:,} exact, and {search.pairs - search.exact:,} near "
        f"(model-labelled). The largest cluster has {search.largest_cluster:,} images.",
        f"Labels differ in {search.labels_differ:,} pairs and groups in {search.groups_differ:,}; "
        f"{search.across_splits:,} cross the split.",
        f"They are in {search.file}. {use}"
        if search.across_datasets or not several
        else f"They are in {search.file}.",
    ]


def _describe_rest(summary: Summary, searched: bool) -> list[Topic]:
    strengths = [
        f"{' and '.join(pair.between)}: {pages.fraction(pair.cramers_v, 2)}" for pair in summary.associations
    ]
    crossing = [
        f"{kind}: {len(sets):,}"
        + (f", such as {'; '.join(listing(ids, 3) for ids in sets[:2])}" if sets else "")
        for kind, sets in summary.crossing.items()
    ]
    if not searched and "duplicate clusters" not in summary.crossing:
        unchecked = "Crops and look-alikes" if COPIES in summary.crossing else "Near-copies"
        crossing.append(f"{unchecked} were not checked. Look for them with --find-duplicates FILE.")
    counted = summary.usable or summary.table
    classes = [f"{label} ({sum(counted.get(label, {}).values()):,})" for label in summary.classes]
    return [
        Topic("What goes together (Cramér's V: 0 is independent, 1 is determined)", strengths),
        Topic("In more than one split", crossing if summary.splits else []),
        Topic(
            f"The {len(classes):,} classes, with their rows{' in use' if summary.usable else ''}",
            ["; ".join(classes)] if len(classes) > _TABLED_CLASSES else [],
        ),
    ]


def _arrange_counts(summary: Summary, cells: CellCounts, labels: list[str] | None = None) -> pd.DataFrame:
    """Put classes, or else `labels`, down and groups across, each group as its scale shows it."""
    present = {group for groups in cells.values() for group in groups}
    groups = [] if present == {"unknown"} else summary.groups
    if labels is None:
        labels = [one for one in summary.classes if one in cells or len(summary.classes) <= _TABLED_CLASSES]
        labels += [label for label in cells if label not in labels]
    names = {group: shown_group(group, summary.scale, summary.group_names) for group in groups}
    columns = [*groups, *(present - set(groups))]
    grid = pd.DataFrame(cells).T.reindex(index=labels, columns=columns)
    return grid.fillna(0).astype(int).rename(columns=names)


def _tabulate_counts(summary: Summary) -> list[list[ReportTable]]:
    has_unknown = any("unknown" in groups for groups in summary.table.values())
    tables = {f"Rows of the table{'' if has_unknown else ' with a known group'}": summary.table}
    if summary.usable and summary.usable != summary.table:
        tables["Rows in use"] = summary.usable
    fates = {_SPLIT_TITLES[split]: cells for split, cells in summary.splits.items()}
    fates |= {f"Left out: {reason}": cells for reason, cells in summary.left_out.items()}
    grids = {title: _arrange_counts(summary, cells) for title, cells in tables.items()}
    parts = {title: _arrange_counts(summary, cells) for title, cells in fates.items()}
    if len(summary.classes) > _TABLED_CLASSES:
        # With many classes, the largest stand for them, and the splits go by group alone.
        grids = {title: _lump_small_classes(grid) for title, grid in grids.items()}
        by_fate = pd.DataFrame({fate: grid.sum() for fate, grid in parts.items()}).T
        order = [shown_group(group, summary.scale, summary.group_names) for group in summary.groups]
        order += [column for column in by_fate if column not in order]
        parts = {"Splits, and rows left out": by_fate.reindex(columns=order).fillna(0).astype(int)}
    return [
        *starmap(_cut_into_blocks, grids.items()),
        *([_tabulate_diagnoses(summary)] if summary.diagnoses else []),
        *starmap(_cut_into_blocks, parts.items()),
    ]


def _tabulate_diagnoses(summary: Summary) -> list[ReportTable]:
    names = list(summary.diagnoses)
    grid = _arrange_counts(summary, summary.diagnoses, names)
    tested = pd.Series({name: sum(summary.test_diagnoses.get(name, {}).values()) for name in names})
    if len(names) > _TABLED_DIAGNOSES:
        rest = f"The other {len(names) - _TABLED_DIAGNOSES + 1:,} diagnoses"
        lumped = dict.fromkeys(names[_TABLED_DIAGNOSES - 1 :], rest)
        grid, tested = (one.rename(index=lumped).groupby(level=0, sort=False).sum() for one in (grid, tested))
    return _cut_into_blocks("Rows in use, by diagnosis", grid, tested if "test" in summary.splits else None)


def _lump_small_classes(grid: pd.DataFrame) -> pd.DataFrame:
    if len(grid) <= _TABLED_CLASSES:
        return grid
    shown = grid.loc[grid.sum(axis="columns").nlargest(_TABLED_CLASSES - 1).index]
    shown.loc[f"The other {len(grid) - len(shown):,} classes"] = grid.sum() - shown.sum()
    return shown


def _cut_into_blocks(title: str, grid: pd.DataFrame, tested: pd.Series | None = None) -> list[ReportTable]:
    if len(grid.columns) > 1:
        grid.insert(len(grid.columns), "Total", grid.sum(axis="columns"), allow_duplicates=True)
    if tested is not None:
        grid.insert(len(grid.columns), "Test", tested, allow_duplicates=True)
    grid.loc["Total"] = grid.sum().to_numpy()
    abreast = min(_COLUMNS_ABREAST, max(2, _HEADER_WIDTH // max(map(len, grid.columns))))
    blocks = (grid.iloc[:, start : start + abreast] for start in range(0, len(grid.columns), abreast))
    return [
        ReportTable("" if place else title, ["", *block.columns], list(block.itertuples()))
        for place, block in enumerate(blocks)
    ]


def _plot_summary(summary: Summary) -> dict[str, str]:
    plots = {}
    if shown := summary.usable or summary.table:
        rows = "usable images" if summary.usable else "table's rows"
        caption = f"Each group's classes, among the {rows}. Differing bars let a model guess by group."
        plots[caption] = _plot_class_shares(_arrange_counts(summary, shown))
    if "test" in summary.splits:
        caption = f"Test images in each cell. Orange cells have fewer than {SMALL_CELL}."
        plots[caption] = _plot_cell_sizes(_arrange_counts(summary, summary.splits["test"]))
    return plots


def _keep_largest_classes(grid: pd.DataFrame, most: int) -> pd.DataFrame:
    kept = grid.index.isin(grid.sum(axis="columns").nlargest(most).index)
    shown = grid[kept]
    return shown.set_axis(wrap_labels(shown.index, 24)).set_axis(
        wrap_labels(shown.columns, 24), axis="columns"
    )


def _plot_class_shares(grid: pd.DataFrame) -> str:
    shown = _keep_largest_classes(grid, len(pages.COLOURS))
    totals = grid.sum().set_axis(shown.columns)
    height = 1.3 + (0.06 + fit_row(shown.columns)) * len(totals) + fit_row(shown.index) * len(shown) / 2
    abreast = 3 if len(shown) <= 3 and measure_labels(shown.index)[0] <= 14 else 2
    with pages.start_plot(4.4, height) as figure:
        axes = figure.subplots()
        places, left = np.arange(len(grid.columns)), np.zeros(len(grid.columns))
        bars = []
        for _, counts in shown.iterrows():
            shares = counts.to_numpy() / totals.clip(lower=1).to_numpy()
            bars.append(axes.barh(places, shares, left=left)[0])
            left = left + shares
        rest = f" ({len(shown)} largest of {len(grid)} classes)" if len(shown) < len(grid) else ""
        axes.set_yticks(places, [f"{group} ({total:,})" for group, total in totals.items()])
        axes.set(xlim=(0, 1), xlabel=f"Share of the group{rest}")
        axes.invert_yaxis()
        figure.legend(bars, list(shown.index), loc="outside upper center", ncols=abreast)
        return pages.svg(figure)


def _plot_cell_sizes(grid: pd.DataFrame) -> str:
    from matplotlib.colors import ListedColormap

    shown = _keep_largest_classes(grid, _PLOTTED_CLASSES).loc[:, (grid.sum() > 0).to_numpy()]
    long = (longest := measure_labels(shown.columns)[0]) > 6
    width = max(4.4, 1.9 + max(0.4, fit_row(shown.columns)) * len(shown.columns))
    height = 0.9 + max(0.36, fit_row(shown.index)) * len(shown) + (0.07 * longest if long else 0)
    with pages.start_plot(width, height) as figure:
        axes = figure.subplots()
        colours = ListedColormap(["#e3eef6", "#f7cf78"])
        axes.pcolormesh(
            shown.to_numpy() < SMALL_CELL, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=2
        )
        for (row, column), count in np.ndenumerate(shown.to_numpy()):
            axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center")
        axes.set_xticks(np.arange(len(shown.columns)) + 0.5, shown.columns, rotation=90 if long else 0)
        axes.set_yticks(np.arange(len(shown)) + 0.5, shown.index)
        axes.set_xlabel(f"The {len(shown)} largest of {len(grid)} classes" if len(shown) < len(grid) else "")
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return pages.svg(figure)
