"""A dataset's summary for people: the same sections as text and as one self-contained page."""

import textwrap
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.findings import SMALL_CELL
from fairdisco_hub.errors import listing
from fairdisco_hub.records.data import CellCounts
from fairdisco_hub.records.data_summary import Summary
from fairdisco_hub.reports import pages
from fairdisco_hub.tables import band_of

_PLOTTED_CLASSES = 12
_SPLIT_TITLES = {"train": "Training split", "validation": "Validation split", "test": "Test split"}


class Section(NamedTuple):
    title: str
    lines: list[str]
    counts: pd.DataFrame | None = None


def summary_text(summary: Summary) -> str:
    def wrap(line: str) -> str:
        return textwrap.fill(
            line, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )

    blocks = [_headline(summary)]
    for title, lines, counts in (*_count_sections(summary), *_finding_sections(summary), *_warnings(summary)):
        table = [] if counts is None else [counts.map("{:,}".format).to_string()]
        blocks.append("\n".join([title, *table, *map(wrap, lines)]))
    return "\n\n".join(blocks)


def summary_page(summary: Summary) -> str:
    plots = {}
    if shown := summary.usable or summary.table:
        rows = "usable images" if summary.usable else "table's rows"
        plots[
            f"Each group's classes, among the {rows}. Unlike bars make the group a shortcut to the class."
        ] = _shares(_grid(summary, shown))
    if "test" in summary.splits:
        plots[f"Test images in each cell. Orange cells have fewer than {SMALL_CELL}."] = _cells(
            _grid(summary, summary.splits["test"])
        )
    return pages.render(
        "data_check.html",
        summary=summary,
        headline=_headline(summary),
        warnings=_warnings(summary),
        plots=plots,
        findings=_finding_sections(summary),
        counts=_count_sections(summary),
    )


def _headline(summary: Summary) -> str:
    split = [summary.protocol, summary.split, None if summary.fold is None else f"fold {summary.fold}"]
    return (
        f"{summary.name}{' (generated pictures)' if summary.synthetic else ''}: {summary.table_rows:,} rows, "
        f"{summary.usable_rows:,} in use under {', '.join(filter(None, split))}."
    )


def _grid(summary: Summary, cells: CellCounts) -> pd.DataFrame:
    """Classes down and groups across, with skin types headed as in the paper."""
    present = {group for groups in cells.values() for group in groups}
    groups = ["unknown"] if "unknown" in present else summary.groups
    labels = [
        label for label in summary.classes if label in cells or len(summary.classes) <= _PLOTTED_CLASSES
    ]
    grid = pd.DataFrame(cells).T.reindex(index=labels, columns=groups).fillna(0).astype(int)
    return grid.add_prefix("T") if all(map(band_of, groups)) else grid


def _count_sections(summary: Summary) -> list[Section]:
    tables = {"Rows of the table with a known group": summary.table}
    if summary.usable and summary.usable != summary.table:
        tables["Rows in use"] = summary.usable
    tables |= {_SPLIT_TITLES[split]: cells for split, cells in summary.splits.items()}
    tables |= {f"Left out: {reason}": cells for reason, cells in summary.left_out.items()}
    sections = []
    for title, cells in tables.items():
        grid = _grid(summary, cells)
        if len(grid.columns) > 1:
            grid["Total"] = grid.sum(axis="columns")
        grid.loc["Total"] = grid.sum()
        sections.append(Section(title, [], grid))
    return sections


def _finding_sections(summary: Summary) -> list[Section]:
    strengths = [
        f"{' and '.join(pair.between)}: {pages.fraction(pair.cramers_v, 2)}" for pair in summary.associations
    ]
    sections = [Section("What goes together (Cramér's V: 0 is independent, 1 is determined)", strengths)]
    if "test" in summary.splits:
        cells = listing(
            (
                f"{cell.label} in {'T' * bool(band_of(cell.group))}{cell.group} ({cell.test_images})"
                for cell in summary.small_cells
            ),
            24,
        )
        advice = (
            "Pool the five folds, or merge skin types into 1-2, 3-4 and 5-6."
            if summary.fold is not None
            else "Merge skin types into 1-2, 3-4 and 5-6, or add images."
        )
        lines = [f"{cells}.", advice] if cells else ["None."]
        sections.append(
            Section(f"Cells too small to support a claim (under {SMALL_CELL} test images)", lines)
        )
    if summary.splits:
        lines = [
            f"{kind}: {len(sets):,}"
            + (f", such as {'; '.join(listing(ids, 3) for ids in sets[:2])}" if sets else "")
            for kind, sets in summary.crossing.items()
        ]
        if summary.duplicates is None and "duplicate clusters" not in summary.crossing:
            lines.append("Near-copies were not checked. Look for them with --find-duplicates FILE.")
        sections.append(Section("In more than one split", lines))
    if search := summary.duplicates:
        lines = [
            f"{search.pairs:,} pairs: {search.exact:,} exact, and {search.pairs - search.exact:,} near "
            f"(model-labelled). The largest cluster has {search.largest_cluster:,} images.",
            f"Labels differ in {search.labels_differ:,} pairs and groups in {search.groups_differ:,}; "
            f"{search.across_splits:,} cross the split above.",
            f"They are in {search.file}. Beside the table as duplicates.csv, "
            "that file keeps each cluster on one side.",
        ]
        sections.append(Section("Duplicates", lines))
    return sections


def _warnings(summary: Summary) -> list[Section]:
    skipped = [] if summary.obstacles else [f"{name}: {fault}" for name, fault in summary.unreadable.items()]
    stops = [line for obstacle in summary.obstacles for line in obstacle.splitlines()]
    sections = {
        "Notes": summary.notes,
        "Unreadable images, skipped": skipped,
        "Training would not start": stops,
    }
    return [Section(title, lines) for title, lines in sections.items() if lines]


def _largest_classes(grid: pd.DataFrame, most: int) -> pd.DataFrame:
    kept = grid.index.isin(grid.sum(axis="columns").nlargest(most).index)
    return grid[kept].rename(index=lambda label: label if len(label) <= 24 else f"{label[:23]}…")


def _shares(grid: pd.DataFrame) -> str:
    totals = grid.sum()
    shown = _largest_classes(grid, len(pages.COLOURS))
    with pages.new_figure(4.4, 1.3 + 0.3 * len(grid.columns) + 0.1 * len(shown)) as figure:
        axes = figure.subplots()
        places, left = np.arange(len(grid.columns)), np.zeros(len(grid.columns))
        bars = []
        for _, counts in shown.iterrows():
            shares = (counts / totals.clip(lower=1)).to_numpy()
            bars.append(axes.barh(places, shares, left=left)[0])
            left = left + shares
        rest = f" ({len(shown)} largest of {len(grid)} classes)" if len(shown) < len(grid) else ""
        axes.set_yticks(places, [f"{group[:24]} ({total:,})" for group, total in totals.items()])
        axes.set(xlim=(0, 1), xlabel=f"Share of the group{rest}")
        axes.invert_yaxis()
        figure.legend(bars, list(shown.index), loc="outside upper center", ncols=3 if len(shown) <= 3 else 2)
        return pages.svg(figure)


def _cells(grid: pd.DataFrame) -> str:
    from matplotlib.colors import ListedColormap

    shown = _largest_classes(grid, _PLOTTED_CLASSES).loc[:, grid.sum() > 0]
    with pages.new_figure(max(4.4, 1.5 + 0.4 * len(shown.columns)), 0.9 + 0.36 * len(shown)) as figure:
        axes = figure.subplots()
        colours = ListedColormap(["#e3eef6", "#f7cf78"])
        axes.pcolormesh(
            shown.to_numpy() < SMALL_CELL, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=2
        )
        for (row, column), count in np.ndenumerate(shown.to_numpy()):
            axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center")
        long = shown.columns.str.len().max() > 6
        axes.set_xticks(
            np.arange(len(shown.columns)) + 0.5, shown.columns.str[:24], rotation=90 if long else 0
        )
        axes.set_yticks(np.arange(len(shown)) + 0.5, shown.index)
        axes.set_xlabel(f"The {len(shown)} largest of {len(grid)} classes" if len(shown) < len(grid) else "")
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return pages.svg(figure)
