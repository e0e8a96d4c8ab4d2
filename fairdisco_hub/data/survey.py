"""Every row of a dataset with its fate: the split that uses it, or the reason that none does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from fairdisco_hub.data.catalog import SHARED_CLASSES
from fairdisco_hub.data.catalog.entry import NON_MALIGNANT
from fairdisco_hub.data.classes import (
    LEFT_OUT,
    describe_class_map,
    describe_unused_pairs,
    find_counterparts,
    select_class_map,
)
from fairdisco_hub.data.columns import declines_diagnoses
from fairdisco_hub.data.locating import URL
from fairdisco_hub.data.protocols import REACHES_TEST, REACHES_VALIDATION
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.splits import Splitting, split_linked, split_rows
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.cache import ImageCache, is_stored
from fairdisco_hub.predictions.classes import describe_look_alikes
from fairdisco_hub.records.data import COPIES, UNLABELLED, CellCounts, DataDescription
from fairdisco_hub.records.settings import SPLITS, DataOptions
from fairdisco_hub.tables.diagnoses import find_kind, name_diagnoses

NO_IMAGE = "no image"
UNREADABLE = "unreadable"
CLASS_LEFT_OUT = "class with no counterpart"
NOT_IN_RUN = "not in the run's split"


def sort_names(names: pd.Series) -> list[str]:
    """Sort the distinct names, with whole numbers by value: 2 comes before 10."""
    distinct = set(names.dropna().tolist())
    return sorted(distinct, key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name))


def count_cells(rows: pd.DataFrame) -> CellCounts:
    counts = rows.groupby([rows["label"].fillna(UNLABELLED), rows["group"].fillna("unknown")]).size()
    cells: CellCounts = {}
    for (label, group), count in counts.items():
        cells.setdefault(label, {})[group] = int(count)
    return cells


def _list_sets(rows: pd.DataFrame, column: str) -> list[list[str]]:
    return sorted(sorted(ids) for _, ids in rows.groupby(column)["id"])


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
    """The classes that it shares with other datasets or a model. It may lack some."""

    @property
    def classes(self) -> list[str]:
        return self.shared or sort_names(self.used["label"])

    @property
    def asked(self) -> set[str]:
        """These are the classes that the user's class map gives."""
        return set(select_class_map(self.source.labels, self.options.class_map).values())

    def find_counterparts(self, classes: Sequence[str]) -> dict[str, str | None]:
        """Find each label's class among `classes`. A label that is not in use needs none."""
        found = find_counterparts(self.source, sort_names(self.rows["label"]), self.asked, classes)
        in_use = set(self.used["label"])
        return {label: target for label, target in found.items() if target is not None or label in in_use}

    def map_onto(self, classes: Sequence[str]) -> "Survey":
        found = self.find_counterparts(classes)
        if strays := [label for label, target in found.items() if target is None]:
            raise FairDiscoError(
                f"The classes {listing(map(repr, strays))} of {self.source.about.name} match none of "
                f"{listing(classes)}. Say what each counts as with --class-map '{strays[0]}={classes[0]}' "
                f"(repeat it, or give a YAML file of such pairs); '{strays[0]}=' leaves a class out."
            )
        return self.relabel({label: str(target) for label, target in found.items()})

    def share_classes(self, classes: Sequence[str]) -> "Survey":
        return replace(self, shared=sort_names(pd.Series(classes)))

    def relabel(self, mapping: Mapping[str, str]) -> "Survey":
        """Give the same split other labels. A class that is left out keeps its label, and stays out."""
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
        """The protocol calls for these rows, and they have no usable image."""
        return self.rows[self.rows["split"].isin([NO_IMAGE, UNREADABLE])]

    def find_diagnoses(self) -> pd.Series | None:
        """Give each row's diagnosis, or None if the data has none.

        Where no column gives them, the table's own labels serve if they are finer than the classes.
        """
        own = self.source.rows
        if declines_diagnoses(self.options):
            return None
        if "diagnosis" in own:
            return own["diagnosis"] if (own["diagnosis"] != "").any() else None
        classes = {label: self.class_map.get(label, label) for label in self.source.labels}
        kept = {label: name for label, name in classes.items() if name != LEFT_OUT}
        if set(kept) <= {*SHARED_CLASSES, NON_MALIGNANT}:
            return None
        are_merged = len(set(kept.values())) < len(kept)
        are_widened = any(find_kind(label) not in (None, find_kind(name)) for label, name in kept.items())
        return name_diagnoses(own["label"]) if are_merged or are_widened else None

    def describe(self) -> DataDescription:
        about, unused = self.source.about, self.rows[~self.rows["split"].isin(SPLITS)]
        return DataDescription(
            name=about.name,
            credit=about.credit,
            synthetic=about.synthetic,
            partial=self.splitting.partial or not self.lost.empty,
            protocol=self.options.protocol,
            fold=self.options.fold if self.splitting.has_folds else None,
            split=self.splitting.name,
            classes=self.classes,
            class_map=self.class_map,
            groups=sort_names(self.used["group"]),
            scale=self.source.scale,
            attribute=self.source.attribute,
            group_names=self.source.group_names,
            table_rows=len(self.rows),
            left_out={str(reason): count_cells(rows) for reason, rows in unused.groupby("split")},
            notes=self.write_notes(),
        )

    def list_unreadable(self) -> dict[str, str]:
        """List each unreadable file with its fault. An image from inside a dataset goes by its id."""
        rows = self.rows[self.rows["split"] == UNREADABLE]
        return {
            name if is_stored(path) else str(path): fault
            for name, path, fault in zip(rows["id"], rows["path"], rows["fault"], strict=True)
        }

    def list_copies(self) -> list[list[str]] | None:
        """List the ids of each set of copies among the rows in use, or None if they were not looked for."""
        if not self.options.find_duplicates:
            return None
        return _list_sets(self.used[self.used["copy"].duplicated(keep=False)], "copy")

    def list_crossings(self) -> dict[str, list[list[str]]]:
        """List the ids of each patient, duplicate cluster and set of copies that is in several splits."""
        used, found = self.used, {}
        kinds = {"patients": "patient", "duplicate clusters": "cluster", "identical files": "content"}
        for kind, column in kinds.items():
            if column in used and (column != "cluster" or self.splitting.knows_duplicates):
                shared = used[(used[column] != "") & used[column].duplicated(keep=False)]
                crossing = shared[shared.groupby(column)["split"].transform("nunique") > 1]
                found[kind] = _list_sets(crossing, column)
        if self.options.find_duplicates:
            varied = used.groupby("copy")[["content", "split"]].transform("nunique").gt(1).all(axis="columns")
            found[COPIES] = _list_sets(used[varied], "copy")
        return found

    def write_notes(self) -> list[str]:
        """Say what a reader of any result must know. Give no path and no id, since records are published."""
        used, lost, notes = self.used, self.lost, [*self.source.notes, *self.splitting.notes]
        targets = {*self.class_map.values(), *self.asked, *self.shared, *SHARED_CLASSES}
        unchanged = [label for label in sort_names(used["label"]) if label not in targets]
        notes += describe_class_map(self.class_map, unchanged)
        notes += describe_unused_pairs(self.options.class_map, self.source.labels)
        if not self.source.about.public:  # A published dataset's classes are no slips of the hand.
            notes += describe_look_alikes(sort_names(used["label"]))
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
        called_for = sort_names(pd.Series([*lost["label"], *self.shared]))
        if absent := [label for label in called_for if label not in labels]:
            notes.append(f"Classes with no image ({len(absent)}): {listing(absent)}.")
        trained = set(used["label"][used["split"] == "train"].unique())
        if trained and (untrained := sorted(labels - trained)):
            notes.append(f"Classes with no training image ({len(untrained)}): {listing(untrained)}.")
        return notes + self.describe_crossings()

    def describe_crossings(self) -> list[str]:
        return [
            f"{kind.capitalize()} in more than one split: {len(crossing):,}, with "
            f"{sum(map(len, crossing)):,} images. Scores may be too high."
            for kind, crossing in self.list_crossings().items()
            if crossing
        ]

    def advise_on_missing(self) -> str:
        """Say which images were not found, where they were looked for, and where to get them."""
        names = self.rows["image"][self.rows["split"] == NO_IMAGE]
        if names.empty:
            return ""
        remedy = "Name their folder or ZIP with --images, or their column with --image-column."
        if names.str.match(URL).any():
            remedy = "URLs are not fetched: download the images and put their file names in the table."
        if obtain := self.source.about.obtain:
            remedy = f"{obtain} {remedy}" if self.used.empty else obtain
        examples = listing(map(repr, names[:2]))
        return f"Images not found in {self.source.searched}: {len(names):,}, such as {examples}. {remedy}"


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
    opened = [
        (_drop_unfollowed_split(source, run), options)
        for (source, options), run in zip(opened, runs, strict=True)
    ]
    splittings = [split_rows(source, options) for source, options in opened]
    for splitting, run in zip(splittings, runs, strict=True):
        splitting.rows = _check_images(splitting.rows, cache, run)
    splittings = split_linked(opened, splittings, cache)
    return [
        _map_classes(source, splitting, _settle_fates(splitting.rows, run), options)
        for (source, options), splitting, run in zip(opened, splittings, runs, strict=True)
    ]


def _drop_unfollowed_split(source: Source, run: pd.Series | None) -> Source:
    """Drop a split of the data's own that the run did not follow, since the run then had folds."""
    if run is None or "given" not in source.rows:
        return source
    rows = source.rows[source.rows["id"].isin(run.index)]
    if ((rows["given"] == "test") == (rows["id"].map(run) == "test")).all():
        return source
    return replace(source, rows=source.rows.drop(columns="given"))


def _check_images(rows: pd.DataFrame, cache: ImageCache, run: pd.Series | None) -> pd.DataFrame:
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


def _settle_fates(rows: pd.DataFrame, run: pd.Series | None) -> pd.DataFrame:
    splits = rows["split"].astype(object)
    if run is not None:
        in_run = rows["id"].isin(run.index) & rows["label"].notna()
        splits = splits.mask(splits.isin(SPLITS), NOT_IN_RUN).mask(in_run, rows["id"].map(run))
    wanted = splits.isin([*SPLITS, NOT_IN_RUN])
    splits = splits.mask(wanted & rows["path"].isna(), NO_IMAGE)
    return rows.assign(split=splits.mask(wanted & (rows["fault"] != ""), UNREADABLE))


def _map_classes(source: Source, splitting: Splitting, rows: pd.DataFrame, options: DataOptions) -> Survey:
    asked = select_class_map(source.labels, options.class_map)
    found = Survey(source, splitting, rows, options).relabel(asked)
    if options.classes != len(SHARED_CLASSES) or options.label_column is not None:
        return found
    # A class that the map gives, and that falls into none of the shared ones, stands beside them.
    shared = found.find_counterparts(SHARED_CLASSES)
    return found.map_onto([*SHARED_CLASSES, *(name for name in found.asked if shared.get(name, "") is None)])
