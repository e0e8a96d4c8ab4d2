"""Several datasets as one: the options that each gets, the classes that they share, and their rows."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.data import splits
from fairdisco_hub.data.catalog import SHARED_CLASSES
from fairdisco_hub.data.catalog.entry import MALIGNANT, NON_MALIGNANT
from fairdisco_hub.data.classes import describe_unused_pairs, select_class_map
from fairdisco_hub.data.columns import COLUMN_OPTIONS, declines_diagnoses
from fairdisco_hub.data.dataset import (
    Prepared,
    build_prepared,
    list_obstacles,
    log_dataset,
    measure_rows,
    prepare,
)
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.sources.opening import Data, DatasetTables, read_tables
from fairdisco_hub.data.survey import Survey, survey_together
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import slug
from fairdisco_hub.images.cache import ImageCache, Scaler
from fairdisco_hub.records.data import CellCounts, DataInfo
from fairdisco_hub.records.licences import find_conflicts, find_strictest_licence
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import label_key, shown_group

log = logging.getLogger(__name__)


def align_classes(parts: Sequence[Prepared], onto: Sequence[str] | None = None) -> list[Prepared]:
    """Put the datasets in the classes `onto`, or else in the finest that they have in common.

    No row changes its split. The `DataInfo` of each, with its digests and notes, follows the new labels.
    """
    aligned = align_surveys([part.survey for part in parts if part.survey], onto)
    for found in aligned:
        if not (found.used["split"] == "test").any():
            raise FairDiscoError(
                f"No test row of {found.source.about.name} is in any of the classes "
                f"{listing(found.classes)}. Say what its classes count as with --class-map."
            )
    return [build_prepared(found, part.cache) for found, part in zip(aligned, parts, strict=True)]


def align_surveys(surveys: Sequence[Survey], onto: Sequence[str] | None = None) -> list[Survey]:
    shared = list(onto or _find_common_classes(surveys))
    aligned = [found.map_onto(shared) for found in surveys]
    # A model's classes stay whole. Among datasets, a class that none has is no class.
    classes = shared if onto else [name for name in shared if any(name in found.classes for found in aligned)]
    return [found.share_classes(classes) for found in aligned]


def _find_common_classes(surveys: Sequence[Survey]) -> Sequence[str]:
    own = [{label_key(name): name for name in found.classes} for found in surveys]
    union = {key: name for classes in reversed(own) for key, name in classes.items()}
    if any(len(classes) == len(union) for classes in own):
        return list(union.values())
    for classes in (SHARED_CLASSES, (MALIGNANT, NON_MALIGNANT)):
        if all(None not in found.find_counterparts(classes).values() for found in surveys):
            return classes
    # Classes that only some datasets have stand apart once the class map has spoken of them.
    spoken = {label_key(name) for found in surveys for name in found.asked}
    if all(key in spoken or all(key in classes for classes in own) for key in union):
        return list(union.values())
    lists = "; ".join(f"{found.source.about.name} has {listing(found.classes, 12)}" for found in surveys)
    strays = [
        name
        for found in surveys
        for name, to in found.find_counterparts(SHARED_CLASSES).items()
        if to is None
    ]
    stray = next((name for name in strays if name != NON_MALIGNANT), strays[0])
    raise FairDiscoError(
        f"The datasets' classes do not meet: {lists}. Say what each counts as with --class-map "
        f"'{stray}=CLASS' (repeat it, or give a YAML file of such pairs). Known datasets meet in "
        f"{listing(SHARED_CLASSES)}. '{stray}={stray}' keeps a class apart, and '{stray}=' leaves it out."
    )


def open_several(datas: Sequence[Data], options: DataOptions) -> list[tuple[Source, DataOptions]]:
    """Read each dataset under a name of its own, with the options that apply to it."""
    located = [read_tables(data, options) for data in datas]
    shares = [_share_options(one, located, options) for one in located]
    _refuse_unused(shares, located, options)
    opened, taken = [], set()
    for one, share in zip(located, shares, strict=True):
        source = one.read(share)
        name, number = source.about.name, 1
        while slug(name) in taken:
            number += 1
            name = f"{number}-{source.about.name}"
        taken.add(slug(name))
        source.about = replace(source.about, name=name)
        own_map = select_class_map(source.labels, options.class_map)
        opened.append((source, share.model_copy(update={"class_map": own_map})))
    if options.split not in (None, splits.NEW_SPLIT) and not splits.list_named_splits(options.split):
        _share_split_file([source for source, _ in opened], options)
    return opened


def _share_options(one: DatasetTables, located: list[DatasetTables], options: DataOptions) -> DataOptions:
    """Give column flags and --images to the user's own tables if there are any, and else to the others."""
    own_tables = [other for other in located if other.is_own]
    addressed = bool(one.sheets) and (one.is_own or not own_tables)
    changes: dict[str, Any] = {} if addressed else {"images": None}
    for option in COLUMN_OPTIONS:
        given = getattr(options, option) or []
        if not (addressed and all(map(one.has, [given] if isinstance(given, str) else given))):
            changes[option] = None
    if declines_diagnoses(options):
        changes["diagnosis_column"] = options.diagnosis_column
    if not (one.entry and options.classes in one.entry.class_counts):
        changes["classes"] = None
    name = one.entry.about.name if one.entry else None
    own = (
        split
        for split in splits.list_named_splits(options.split)
        if name in splits.NAMED_SPLITS[split].datasets
    )
    split = splits.NEW_SPLIT if options.split == splits.NEW_SPLIT else next(own, None)
    return options.model_copy(update=changes | {"split": split})


def _refuse_unused(shares: list[DataOptions], located: list[DatasetTables], options: DataOptions) -> None:
    names = listing(one.entry.about.name if one.entry else one.name for one in located)
    for split in splits.list_named_splits(options.split):
        if all(share.split != split for share in shares):
            own = splits.NAMED_SPLITS[split].datasets[0]
            raise FairDiscoError(
                f"The split {split} is for {own}, and the data is {names}. Take it out of --split."
            )
    for option in (*COLUMN_OPTIONS, "images", "classes"):
        if getattr(options, option) is not None and all(getattr(share, option) is None for share in shares):
            raise FairDiscoError(
                f"--{option.replace('_', '-')} {getattr(options, option)} fits none of {names}. Check it, or "
                "leave it out. Beside a table of your own, a known dataset keeps its usual columns."
            )


def _share_split_file(sources: list[Source], options: DataOptions) -> None:
    """Give a dataset the ids that start with its name, as a run's split.csv has them, or else its own."""
    table, id_column, listed = splits.read_split_file(options)
    listed = listed.set_axis(table.ids(id_column))
    for source in sources:
        ids = source.rows["id"]
        given = (source.about.prefix + ids).map(listed)
        given = given if given.notna().any() else ids.map(listed)
        if given.notna().any():
            source.rows["given"], source.given_by = given.fillna(splits.NOT_IN_SPLIT), "split file"
        else:
            source.notes.append("The split file lists none of its rows, so it is split as without one.")
    if all(source.given_by != "split file" for source in sources):
        raise FairDiscoError(
            f"The split and the data have no id in common: the split has {listing(listed.index, 2)}. "
            "Check that --split belongs to these datasets."
        )


def prepare_several(
    datas: Sequence[Data],
    options: DataOptions,
    scaler: Scaler | None = None,
    *,
    stored_split: pd.Series | None = None,
) -> Prepared:
    """Prepare one dataset, or several with their rows one after another and each one's own in `parts`.

    `stored_split` is an earlier run's split, by the ids that `rows` has.
    """
    if not datas:
        raise FairDiscoError("There is no data. Give a dataset with --data.")
    if len(datas) == 1:
        return prepare(datas[0], options, scaler, stored_split=stored_split)
    cache, opened = ImageCache(scaler), open_several(datas, options)
    stored = None if stored_split is None else [_take_own_ids(stored_split, source) for source, _ in opened]
    surveys = survey_together(opened, cache, stored)
    _refuse_obstacles(surveys)
    aligned = align_surveys(surveys)
    _refuse_obstacles(aligned)
    parts = [build_prepared(found, cache) for found in aligned]
    if len({part.info.digest for part in parts}) < len(parts):
        raise FairDiscoError("The same dataset is given twice. Give each once.")
    whole = _join(parts)
    notes = describe_whole(aligned, options)
    whole.info.notes += notes
    whole.info.crossings += _describe_shared_units(aligned, crossing=True)
    for found, part in zip(aligned, parts, strict=True):
        log_dataset(found, part.info, f"{part.info.name}: ")
    for note in notes:
        log.warning("%s", note)
    return whole


def _take_own_ids(stored: pd.Series, source: Source) -> pd.Series:
    own = stored[stored.index.str.startswith(source.about.prefix)]
    return own.set_axis(own.index.str.removeprefix(source.about.prefix))


def leave_out(prepared: Prepared, unwanted: np.ndarray, reason: str) -> Prepared:
    """Leave out the rows that `unwanted` marks, and count them under `reason`.

    No other row moves, and a class that loses all its rows stays a class.
    """
    unwanted = np.asarray(unwanted, dtype=bool)
    if prepared.survey is None:
        derived = [f"{part.info.name}: {note}" for part in prepared.parts for note in part.info.notes]
        rest = _join([leave_out(part, unwanted[part.positions], reason) for part in prepared.parts])
    else:
        derived, rows = prepared.survey.write_notes(), prepared.survey.rows.copy()
        rows.loc[rows["id"].isin(prepared.rows["id"][unwanted]), "split"] = reason
        found = replace(prepared.survey, rows=rows)
        if found.classes != prepared.classes:
            found = found.share_classes(prepared.classes)
        rest = build_prepared(found, prepared.cache)
    rest.info.notes += [note for note in prepared.info.notes if note not in derived]
    rest.info.crossings += [note for note in prepared.info.crossings if note not in derived]
    return rest


def describe_whole(surveys: Sequence[Survey], options: DataOptions) -> list[str]:
    """Write the notes that belong to no one dataset."""
    labels = [label for found in surveys for label in found.source.labels]
    licences = {found.source.about.name: found.source.about.licence for found in surveys}
    return [
        *describe_unused_pairs(options.class_map, labels),
        *_describe_shared_units(surveys, crossing=False),
        *_describe_shared_units(surveys, crossing=True),
        *_describe_licences(licences),
    ]


def _describe_shared_units(surveys: Sequence[Survey], *, crossing: bool) -> list[str]:
    rows = pd.concat([found.used.assign(dataset=found.source.about.name) for found in surveys])
    units = rows.groupby("unit").agg(
        datasets=("dataset", "nunique"), splits=("split", "nunique"), images=("id", "size")
    )
    shared = units[(units["datasets"] > 1) & ((units["splits"] > 1) == crossing)]
    if shared.empty:
        return []
    count = f"{len(shared):,}, with {shared['images'].sum():,} images"
    lead = "Patients or photographs that the datasets share"
    if crossing:
        return [f"{lead}, in more than one split: {count}. Scores may be too high."]
    return [f"{lead}, on one side of the split: {count}."]


def _describe_licences(licences: dict[str, str | None]) -> list[str]:
    if conflict := find_conflicts(licences.values()):
        named = listing(f"{name} is {licence}" for name, licence in licences.items() if licence in conflict)
        return [f"The licences conflict, since none keeps the terms of the others: {named}."]
    known = [f"{name} is {licence}" for name, licence in licences.items() if licence]
    unknown = [name for name, licence in licences.items() if not licence]
    if known and unknown:
        return [f"The licence of {listing(unknown)} is unknown, and {listing(known)}."]
    return []


def _refuse_obstacles(surveys: Sequence[Survey]) -> None:
    # A clinic of one class can join others that have more.
    varied = len({label for found in surveys for label in found.classes}) > 1
    problems = [
        f"{found.source.about.name}: {problem}"
        for found in surveys
        for problem in list_obstacles(found, may_have_one_class=varied)
    ]
    if problems:
        raise FairDiscoError("\n".join(problems))


def _name_group(info: DataInfo, group: str) -> str:
    shown = group if group == "unknown" else shown_group(group, info.scale, info.group_names)
    return f"{info.name}: {shown}"


def _join(parts: list[Prepared]) -> Prepared:
    frames, start = [], 0
    for part in parts:
        part.positions = np.arange(start, start := start + len(part.rows))
        rows, names = part.rows, {group: _name_group(part.info, group) for group in part.groups}
        groups = pd.Series([names.get(group) for group in rows["group"]], dtype=object)
        rows = rows.assign(id=f"{part.slug}/" + rows["id"], group=groups, dataset=part.info.name)
        if "patient" in rows and part.survey:
            rows["patient"] = part.rows["id"].map(part.survey.rows.set_index("id")["shared_patient"])
        frames.append(rows)
    rows = pd.concat(frames, ignore_index=True).fillna({"diagnosis": "", "patient": "", "source": ""})
    info = _join_infos([part.info for part in parts], rows)
    return replace(
        parts[0],
        rows=rows,
        groups=info.groups,
        info=info,
        taxonomy={name: above for part in parts for name, above in part.taxonomy.items()},
        paths=[path for part in parts for path in part.paths],
        table=pd.concat([part.table for part in parts], ignore_index=True).fillna(""),
        survey=None,
        parts=parts,
        positions=None,
    )


def _join_infos(infos: list[DataInfo], rows: pd.DataFrame) -> DataInfo:
    left_out: dict[str, CellCounts] = {}
    for info in infos:
        for reason, cells in info.left_out.items():
            for label, counts in cells.items():
                named = {_name_group(info, group): count for group, count in counts.items()}
                left_out.setdefault(reason, {}).setdefault(label, {}).update(named)
    has_folds = all(info.fold is not None for info in infos)
    return DataInfo(
        **measure_rows(rows, public=all(info.public for info in infos), has_folds=has_folds),
        name=" + ".join(info.name for info in infos),
        licence=find_strictest_licence(info.licence for info in infos),
        credit=" ".join(f"{info.name}: {info.credit}" for info in infos if info.credit) or None,
        synthetic=any(info.synthetic for info in infos),
        partial=any(info.partial for info in infos),
        protocol=infos[0].protocol,
        fold=infos[0].fold if has_folds else None,
        split=",".join(dict.fromkeys(info.split for info in infos if info.split)) or None,
        classes=infos[0].classes,
        groups=[_name_group(info, group) for info in infos for group in info.groups],
        scale="categories",
        attribute="dataset and group",
        table_rows=sum(info.table_rows for info in infos),
        left_out=left_out,
        notes=[f"{info.name}: {note}" for info in infos for note in info.notes],
        crossings=[f"{info.name}: {note}" for info in infos for note in info.crossings],
        digest=hashlib.sha256(json.dumps([[info.name, info.digest] for info in infos]).encode()).hexdigest(),
    )
