"""Every row of a dataset with its fate: the split that uses it, or the reason that none does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from fairdisco_hub.data.catalog import SHARED_CLASSES
from fairdisco_hub.data.classes import (
    LEFT_OUT,
    asked_mapping,
    complete,
    counterparts,
    described,
    on_unused_pairs,
)
from fairdisco_hub.data.crossing import split_linked
from fairdisco_hub.data.locating import URL
from fairdisco_hub.data.protocols import REACHES_TEST, REACHES_VALIDATION
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.splits import Splitting, split_rows
from fairdisco_hub.errors import listing
from fairdisco_hub.images.cache import ImageCache, is_stored
from fairdisco_hub.predictions.classes import look_alikes
from fairdisco_hub.records.data import COPIES, CellCounts
from fairdisco_hub.records.settings import SPLITS, DataOptions

NO_IMAGE = "no image"
UNREADABLE = "unreadable"
CLASS_LEFT_OUT = "class with no counterpart"
NOT_IN_RUN = "not in the run's split"
UNLABELLED = "unlabelled"


def in_order(names: pd.Series) -> list[str]:
    """The distinct names, with whole numbers by value: 2 comes before 10."""
    return sorted(
        set(names.dropna().tolist()),
        key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name),
    )


def cell_counts(rows: pd.DataFrame) -> CellCounts:
    counts = rows.groupby([rows["label"].fillna(UNLABELLED), rows["group"].fillna("unknown")]).size()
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
    options: DataOptions
    class_map: dict[str, str] = field(default_factory=dict)
    """The source's classes that `rows` has as another, or has left out."""
    shared: list[str] = field(default_factory=list)
    """The classes in which it has met other datasets or a model. It may lack some."""

    @property
    def classes(self) -> list[str]:
        return self.shared or in_order(self.used["label"])

    @property
    def asked(self) -> set[str]:
        """The classes that the user's class map gives."""
        return set(asked_mapping(self.source.labels, self.options.class_map).values())

    def counterparts(self, classes: Sequence[str]) -> dict[str, str | None]:
        """Each label's class among `classes`. A label that is not in use needs none."""
        found = counterparts(self.source, in_order(self.rows["label"]), self.asked, classes)
        in_use = set(self.used["label"])
        return {label: target for label, target in found.items() if target is not None or label in in_use}

    def onto(self, classes: Sequence[str]) -> "Survey":
        return self.relabelled(complete(self.counterparts(classes), self.source.about.name, classes))

    def among(self, classes: Sequence[str]) -> "Survey":
        return replace(self, shared=in_order(pd.Series(classes)))

    def relabelled(self, mapping: Mapping[str, str]) -> "Survey":
        """The same split under other labels. A class that is left out keeps its label, and stays out."""
        gone = {label for label, target in self.class_map.items() if not target}
        changes = {label: to for label, to in mapping.items() if to != label and label not in gone}
        rows, targets = self.rows.copy(), self.rows["label"].map(changes).astype(object)
        called_for = rows["split"].isin([*SPLITS, NO_IMAGE, UNREADABLE, NOT_IN_RUN])
        rows.loc[called_for & (targets == LEFT_OUT), "split"] = CLASS_LEFT_OUT
        rows["label"] = targets.where(targets.notna() & (targets != ""), rows["label"])
        before = {own: self.class_map.get(own, own) for own in sorted(self.source.labels)}
        after = {own: changes.get(label, label) for own, label in before.items()}
        return replace(self, rows=rows, class_map={own: to for own, to in after.items() if to != own})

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

    def copies(self) -> list[list[str]] | None:
        """The ids of each set of copies among the rows in use; None if they were not looked for."""
        if not self.options.find_duplicates:
            return None
        copied = self.used[self.used["copy"].duplicated(keep=False)]
        return sorted(sorted(ids) for _, ids in copied.groupby("copy")["id"])

    def crossings(self) -> dict[str, list[list[str]]]:
        """The ids of each patient, duplicate cluster and set of copies that is in several splits."""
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
        if self.options.find_duplicates:
            varied = used.groupby("copy")[["content", "split"]].transform("nunique").gt(1).all(axis="columns")
            found[COPIES] = sorted(sorted(ids) for _, ids in used[varied].groupby("copy")["id"])
        return found

    def notes(self) -> list[str]:
        """What a reader of any result must know. No path and no id, since records are published."""
        used, lost, notes = self.used, self.lost, [*self.source.notes, *self.splitting.notes]
        targets = {*self.class_map.values(), *self.asked, *self.shared, *SHARED_CLASSES}
        unchanged = [label for label in in_order(used["label"]) if label not in targets]
        notes += described(self.class_map, unchanged)
        notes += on_unused_pairs(self.options.class_map, self.source.labels)
        if not self.source.about.public:  # A published dataset's classes are no slips of the hand.
            notes += look_alikes(in_order(used["label"]))
        untyped = int(used["group"].isna().sum())
        if untyped and untyped == len(used):
            notes.append(
                f"No row has a {self.source.attribute}, so nothing is measured by group. "
                "If a column has it, name that with --group-column."
            )
        elif untyped:
            notes.append(
                f"Rows with no {self.source.attribute} that are kept: {untyped:,} of {len(used):,}. "
                "They count overall, and for nothing by group."
            )
        if not lost.empty:
            notes.append(
                f"Partial data: {len(used):,} of the {len(used) + len(lost):,} rows that the protocol "
                "calls for have a usable image. Results are not comparable with those on the whole dataset"
                + (", such as the paper's." if self.source.about.public else ".")
            )
        labels = set(used["label"].unique())
        if absent := [
            label for label in in_order(pd.Series([*lost["label"], *self.shared])) if label not in labels
        ]:
            notes.append(f"Classes with no image ({len(absent)}): {listing(absent)}.")
        trained = set(used["label"][used["split"] == "train"].unique())
        if trained and (untrained := sorted(labels - trained)):
            notes.append(f"Classes with no training image ({len(untrained)}): {listing(untrained)}.")
        return notes + self.describe_crossings()

    def describe_crossings(self) -> list[str]:
        return [
            f"{kind.capitalize()} in more than one split: {len(crossing):,}, with "
            f"{sum(map(len, crossing)):,} images. Scores may be too high."
            for kind, crossing in self.crossings().items()
            if crossing
        ]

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


def survey(
    source: Source, options: DataOptions, cache: ImageCache, stored: pd.Series | None = None
) -> Survey:
    return survey_together([(source, options)], cache, [stored])[0]


def survey_together(
    opened: Sequence[tuple[Source, DataOptions]],
    cache: ImageCache,
    stored: Sequence[pd.Series | None] | None = None,
) -> list[Survey]:
    """Split each table, check the images that it calls for, and keep patients and copies on one side.

    `stored` gives each dataset's splits in an earlier run, by id. They overrule all else.
    """
    runs = stored or [None] * len(opened)
    opened = [(_as_in_run(source, run), options) for (source, options), run in zip(opened, runs, strict=True)]
    splittings = [split_rows(source, options) for source, options in opened]
    for splitting, run in zip(splittings, runs, strict=True):
        splitting.rows = _with_contents(splitting.rows, cache, run)
    splittings = split_linked(opened, splittings, cache)
    return [
        _classed(source, splitting, _with_fates(splitting.rows, run), options)
        for (source, options), splitting, run in zip(opened, splittings, runs, strict=True)
    ]


def _as_in_run(source: Source, run: pd.Series | None) -> Source:
    """Drop a split of the data's own that the run did not follow, since the run then had folds."""
    if run is None or "given" not in source.rows:
        return source
    rows = source.rows[source.rows["id"].isin(run.index)]
    if ((rows["given"] == "test") == (rows["id"].map(run) == "test")).all():
        return source
    return replace(source, rows=source.rows.drop(columns="given"))


def _with_contents(rows: pd.DataFrame, cache: ImageCache, run: pd.Series | None) -> pd.DataFrame:
    # A row that is left out for its patient is looked at too, since its copy shows the same patient.
    wanted = rows["split"].isin([*SPLITS, REACHES_TEST, REACHES_VALIDATION])
    if run is not None:
        wanted |= rows["id"].isin(run.index)
    rows = rows.assign(content="", fault="")
    present = wanted & rows["path"].notna()
    if present.any():
        checked = cache.fill(rows["path"][present].tolist())
        rows.loc[present, "content"] = [image.content for image in checked]
        rows.loc[present, "fault"] = [image.fault for image in checked]
    return rows


def _with_fates(rows: pd.DataFrame, run: pd.Series | None) -> pd.DataFrame:
    splits = rows["split"].astype(object)
    if run is not None:
        in_run = rows["id"].isin(run.index) & rows["label"].notna()
        splits = splits.mask(splits.isin(SPLITS), NOT_IN_RUN).mask(in_run, rows["id"].map(run))
    wanted = splits.isin([*SPLITS, NOT_IN_RUN])
    splits = splits.mask(wanted & rows["path"].isna(), NO_IMAGE)
    return rows.assign(split=splits.mask(wanted & (rows["fault"] != ""), UNREADABLE))


def _classed(source: Source, splitting: Splitting, rows: pd.DataFrame, options: DataOptions) -> Survey:
    asked = asked_mapping(source.labels, options.class_map)
    found = Survey(source, splitting, rows, options).relabelled(asked)
    coarsens = options.classes == len(SHARED_CLASSES) and options.label_column is None
    return found.onto([*SHARED_CLASSES, *_apart(found)]) if coarsens else found


def _apart(found: Survey) -> list[str]:
    """The classes that a class map gives and that fall into none of the shared ones."""
    return [
        name for name, to in found.counterparts(SHARED_CLASSES).items() if to is None and name in found.asked
    ]
