"""The data check's two plots, from a grid of counts with classes down and groups across."""

import textwrap

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.findings import SMALL_CELL
from fairdisco_hub.reports import pages

_PLOTTED_CLASSES = 12


def _largest_classes(grid: pd.DataFrame, most: int) -> pd.DataFrame:
    kept = grid.index.isin(grid.sum(axis="columns").nlargest(most).index)
    return grid[kept].rename(index=_folded, columns=_folded)


def _folded(name: str) -> str:
    """On two lines. A longer one loses its middle, since names that are alike often differ at the end."""
    return textwrap.fill(name if len(name) <= 40 else f"{name[:24]}…{name[-15:]}", 26)


def class_shares(grid: pd.DataFrame) -> str:
    totals = grid.sum().rename(_folded)
    shown = _largest_classes(grid, len(pages.COLOURS))
    with pages.new_figure(4.4, 1.3 + 0.3 * len(grid.columns) + 0.1 * len(shown)) as figure:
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
        figure.legend(bars, list(shown.index), loc="outside upper center", ncols=3 if len(shown) <= 3 else 2)
        return pages.svg(figure)


def cell_sizes(grid: pd.DataFrame) -> str:
    from matplotlib.colors import ListedColormap

    shown = _largest_classes(grid, _PLOTTED_CLASSES).loc[:, (grid.sum() > 0).to_numpy()]
    with pages.new_figure(max(4.4, 1.5 + 0.4 * len(shown.columns)), 0.9 + 0.36 * len(shown)) as figure:
        axes = figure.subplots()
        colours = ListedColormap(["#e3eef6", "#f7cf78"])
        axes.pcolormesh(
            shown.to_numpy() < SMALL_CELL, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=2
        )
        for (row, column), count in np.ndenumerate(shown.to_numpy()):
            axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center")
        long = shown.columns.str.len().max() > 6
        axes.set_xticks(np.arange(len(shown.columns)) + 0.5, shown.columns, rotation=90 if long else 0)
        axes.set_yticks(np.arange(len(shown)) + 0.5, shown.index)
        axes.set_xlabel(f"The {len(shown)} largest of {len(grid)} classes" if len(shown) < len(grid) else "")
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return pages.svg(figure)
