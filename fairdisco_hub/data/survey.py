"""Every row of a dataset with its fate: the split that uses it, or the reason that none does."""

from dataclasses import dataclass

import pandas as pd

from fairdisco_hub.data.locating import URL
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.splitting import Splitting, split_rows
from fairdisco_hub.errors import listing
from fairdisco_hub.images.cache import ImageCache, is_stored
from fairdisco_hub.records.data import CellCounts
from fairdisco_hub.records.data_options import SPLITS, DataOptions

NO_IMAGE = "no image"
UNREADABLE = "unreadable"


def in_order(names: pd.Series) -> list[str]:
    """The distinct names, with whole numbers by value: 2 comes before 10."""
    return sorted(
        set(names.dropna().tolist()),
        key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name),
    )


def cell_counts(rows: pd.DataFrame) -> CellCounts:
    counts = rows.groupby(["label", rows["group"].fillna("unknown")]).size()
    cells: CellCounts = {}
    for (label, group), count in counts.items():
        cells.setdefault(label, {})[group] = int(count)
    return cells


@dataclass
class Survey:
    source: Source
    splitting: Splitting
    rows: pd.DataFrame
    """The splitting's rows, with `content` and `fault`, and with missing and unreadable images left out."""

    @property
    def used(self) -> pd.DataFrame:
        return self.rows[self.rows["split"].isin(SPLITS)]

    @property
    def lost(self) -> pd.DataFrame:
        """The rows that the protocol calls for and that have no usable image."""
        return self.rows[self.rows["split"].isin([NO_IMAGE, UNREADABLE])]

    @property
    def partial(self) -> bool:
        return self.splitting.partial or not self.lost.empty

    def left_out(self) -> dict[str, CellCounts]:
        unused = self.rows[~self.rows["split"].isin(SPLITS)]
        return {str(reason): cell_counts(rows) for reason, rows in unused.groupby("split")}

    def unreadable(self) -> dict[str, str]:
        """Each unreadable file and its fault. An image from inside a dataset goes by its id."""
        rows = self.rows[self.rows["split"] == UNREADABLE]
        names = [
            name if is_stored(path) else str(path)
            for name, path in zip(rows["id"], rows["path"], strict=True)
        ]
        return dict(zip(names, rows["fault"], strict=True))

    def crossings(self) -> dict[str, list[list[str]]]:
        """The ids of each patient, duplicate cluster and set of identical files in several splits."""
        used, found = self.used, {}
        for kind, column in {
            "patients": "patient",
            "duplicate clusters": "cluster",
            "identical files": "content",
        }.items():
            if column in used and (column != "cluster" or self.splitting.knows_duplicates):
                shared = used[(used[column] != "") & used[column].duplicated(keep=False)]
                crossing = shared[shared.groupby(column)["split"].transform("nunique") > 1]
                found[kind] = sorted(sorted(ids) for _, ids in crossing.groupby(column)["id"])
        return found

    def notes(self) -> list[str]:
        """What a reader of any result must know. No path and no id, since records are published."""
        used, lost, notes = self.used, self.lost, list(self.splitting.notes)
        if not lost.empty:
            notes.append(
                f"Partial data: {len(used):,} of the {len(used) + len(lost):,} rows that the protocol "
                "calls for have a usable image. Results are not comparable with those on the whole dataset"
                + (", such as the paper's." if self.source.about.public else ".")
            )
        labels = set(used["label"].unique())
        if absent := [label for label in in_order(lost["label"]) if label not in labels]:
            notes.append(f"Classes with no image ({len(absent)}): {listing(absent)}.")
        trained = set(used["label"][used["split"] == "train"].unique())
        if trained and (untrained := sorted(labels - trained)):
            notes.append(f"Classes with no training image ({len(untrained)}): {listing(untrained)}.")
        for kind, crossing in self.crossings().items():
            if crossing:
                notes.append(
                    f"{kind.capitalize()} in more than one split: {len(crossing):,}, with "
                    f"{sum(map(len, crossing)):,} images. Scores may be too high."
                )
        return notes

    def advice_on_missing(self) -> str:
        """Which images were not found, where they were looked for, and where to get them."""
        names = self.rows["image"][self.rows["split"] == NO_IMAGE]
        if names.empty:
            return ""
        remedy = "Name their folder or ZIP with --images, or their column with --image-column."
        if names.str.match(URL).any():
            remedy = "URLs are not fetched: download the images and put their file names in the table."
        return (
            f"Images not found in {self.source.searched}: {len(names):,}, such as "
            f"{listing(map(repr, names[:2]))}. {self.source.about.obtain or remedy}"
        ) + (f" {remedy}" if self.source.about.obtain and self.used.empty else "")


def survey(source: Source, options: DataOptions, cache: ImageCache) -> Survey:
    """Split the table, then check the image of each row that the split uses."""
    splitting = split_rows(source, options)
    rows = splitting.rows.assign(content="", fault="")
    wanted = rows["split"].isin(SPLITS)
    present = wanted & rows["path"].notna()
    if present.any():
        checked = cache.fill(rows["path"][present].tolist())
        rows.loc[present, "content"] = [image.content for image in checked]
        rows.loc[present, "fault"] = [image.fault for image in checked]
    rows.loc[wanted & ~present, "split"] = NO_IMAGE
    rows.loc[rows["fault"] != "", "split"] = UNREADABLE
    return Survey(source, splitting, rows)
