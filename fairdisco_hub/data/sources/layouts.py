"""From one table to a `Source`: by the catalogue's entry, or as a table of the user's own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.data.catalog import CATALOG, SHARED_CLASSES, CatalogEntry
from fairdisco_hub.data.columns import (
    NO_COLUMN,
    Columns,
    declines_diagnoses,
    list_distinct_columns,
    list_flagged_columns,
)
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.data.sources import linking
from fairdisco_hub.data.sources.held_out import find_split_columns, keep_own_split
from fairdisco_hub.data.sources.implied_classes import find_one_hot_columns, read_one_hot_classes
from fairdisco_hub.data.splits import SPLIT_SPELLINGS
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.data import UNLABELLED
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import Table, header_key, read_table
from fairdisco_hub.tables.columns import (
    DIAGNOSIS_ALIASES,
    GROUP_ALIASES,
    ID_ALIASES,
    IMAGE_ALIASES,
    LABEL_ALIASES,
    LINK_KINDS,
    PATIENT_ALIASES,
    SOURCE_ALIASES,
    SPLIT_ALIASES,
)
from fairdisco_hub.tables.diagnoses import holds_diagnoses, name_diagnoses
from fairdisco_hub.tables.groups import Grouping, read_group_column, read_groups

_IMAGEFOLDER_TABLE = "metadata"
"""An imagefolder, whose table has this name, may give its classes as the names of folders."""


def identify_dataset(name: str, tables: Sequence[tuple[CatalogEntry | None, Table]]) -> DatasetIdentity:
    """Say what the dataset of these tables is. `name` is for one that is not wholly a public one."""
    counts = [(entry, int(entry.published.mark_rows(table).sum())) for entry, table in tables if entry]
    if not counts:
        return DatasetIdentity(name)
    entry, _ = max(counts, key=lambda pair: pair[1])
    known, total = entry.about, sum(len(table) for _, table in tables)
    published = sum(count for other, count in counts if other.about == known)
    if not published:
        remark = (
            f"The table has the headers of {known.name} and is read as that is, but has none of its ids, so "
            f"it is private data. If it holds that dataset's photographs, their licence is {known.licence}."
        )
        return DatasetIdentity(name, stratify_paper=known.stratify_paper, remark=remark)
    if published == total and entry.published.whole in (None, total):
        return known
    if entry.published.whole:
        credit, found = None, f"The rows are numbered as {known.name}'s are, but are not its whole table"
    else:
        credit = f"In part from {known.name}: {known.credit}"
        found = f"Only {published:,} of the {total:,} rows have ids of {known.name}"
    note = f"{found}, so the data counts as private. That dataset's licence, {known.licence}, is kept."
    return DatasetIdentity(name, known.licence, credit, stratify_paper=known.stratify_paper, notes=(note,))


def read_data_table(path: Path, options: DataOptions) -> Table:
    known = (*IMAGE_ALIASES, *ID_ALIASES, *LABEL_ALIASES, *GROUP_ALIASES, *PATIENT_ALIASES)
    marks = (mark for entry in CATALOG for mark in entry.marks)
    return read_table(
        path, expected=[*known, *marks, *list_flagged_columns(options)], encoding=options.encoding
    )


def read_source(
    columns: Columns, entry: CatalogEntry | None, about: DatasetIdentity, path: Path | None
) -> Source:
    """Read a table. A split that its user made may lie beside `path`."""
    one_hot = [] if entry or columns.label_columns else find_one_hot_columns(columns)
    if one_hot:
        labels = read_one_hot_classes(columns, one_hot)
        columns = replace(columns, table=columns.table.with_column("label", labels))
    table, options = columns.table, columns.options
    _check_classes(options.classes, entry)
    image = "" if entry else _choose_image_column(columns)
    groups = _read_groups(columns, entry, about)
    source = entry.read(columns) if entry else _read_own_table(columns, image)
    positions, rows = source.rows.index, source.rows.reset_index(drop=True)

    def by_row(cells: pd.Series) -> pd.Series:
        return cells.iloc[positions].reset_index(drop=True)

    rows["group"] = by_row(groups.groups)
    for column in ("stratum", "condition"):
        rows[column] = rows.get(column, rows["label"]).fillna(rows["label"])
    reasons = pd.Series(rows.get("excluded", ""), index=rows.index, dtype=object)
    rows["excluded"] = reasons.mask((reasons == "") & rows["label"].isna(), UNLABELLED)
    diagnoses = _find_diagnosis_columns(columns, entry)
    if diagnoses:
        rows["diagnosis"] = by_row(table.text(diagnoses[0]))
    if "diagnosis" in rows:
        rows["diagnosis"] = name_diagnoses(rows["diagnosis"])
    # The columns that give classes, diagnoses, groups or sources link no rows.
    taken = table.matching([*columns.label_columns, *diagnoses, *SOURCE_ALIASES])
    taken += _find_group_columns(columns, entry)
    links: list[linking.Link] = []
    if not columns.declines_links:
        links += linking.read_headed_links(columns, ["patient"] if about.public else LINK_KINDS, taken)
        links += linking.read_catalogued_links(columns, entry.links if entry else ())
    if not about.public:
        linking.refuse_unknown_ids(columns, links, [*taken, image, *(entry.marks if entry else ())])
        rows["links"] = by_row(linking.make_shared_keys(links, len(table)))
    if keys := [by_row(link.keys) for link in links] + ([rows.pop("link")] if "link" in rows else []):
        rows["patient"] = linking.name_units(rows["id"], keys)
    if "source" not in rows and len(found := table.matching(SOURCE_ALIASES)) == 1:
        rows["source"] = by_row(table.text(found[0]))
    published = entry.taxonomy if entry else {}
    taxonomy = source.taxonomy or {own: list(above) for own, above in published.items()}
    described = bool(published) and options.label_column is None
    unplaced = set(rows["label"].dropna()) - {*taxonomy, *SHARED_CLASSES} if described else set()
    # Records are published, so they get the file's name without its folder.
    guesses = [note.replace(table.name, Path(table.name).name) for note in table.notes]
    absent = _describe_absent_links(columns, rows, entry)
    source = replace(
        source,
        rows=rows,
        about=about,
        taxonomy=taxonomy,
        unplaced=unplaced,
        scale=groups.scale,
        attribute=groups.attribute,
        group_names=groups.names,
        table=pd.DataFrame({column: by_row(table.text(column)) for column in list_distinct_columns(table)}),
        notes=[*about.notes, *guesses, *source.notes, *groups.notes, *absent],
        read_as=about.remark if entry else _describe_reading(columns, image, one_hot, diagnoses, links),
    )
    keep_own_split(source, columns, positions, path)
    return source


def _check_classes(count: int | None, entry: CatalogEntry | None) -> None:
    if count is None or (entry and count in entry.class_counts):
        return
    if not entry or not entry.class_counts:
        raise FairDiscoError(
            "--classes is for Fitzpatrick17k and other known datasets with finer classes. "
            "Choose other classes with --label-column or --class-map."
        )
    counts = " or ".join(", ".join(map(str, entry.class_counts)).rsplit(", ", 1))
    raise FairDiscoError(
        f"{entry.about.name} can be read in {counts} classes, not {count}. Change --classes."
    )


def _choose_image_column(columns: Columns) -> str:
    """Choose the column of images. Where several roles have no column, refuse them all at once."""
    table, options = columns.table, columns.options
    found = {
        "image": options.image_column or table.matching([*IMAGE_ALIASES, *ID_ALIASES]),
        "label": columns.label_columns or Path(table.name).stem == _IMAGEFOLDER_TABLE,
        "group": options.group_columns or options.keep_unknown_groups or table.matching(GROUP_ALIASES),
    }
    if len(missing := [role for role, column in found.items() if not column]) > 1:
        roles = " or ".join(missing).replace("group", "skin type")
        raise FairDiscoError(
            f"{table.name} has no {roles} column. Its columns are: {listing(table.columns, 30)}. "
            f"Name them with {' and '.join(f'--{role}-column' for role in missing)}."
        )
    ids = table.matching(ID_ALIASES)
    return columns.require_image_column(IMAGE_ALIASES if table.matching(IMAGE_ALIASES) or not ids else ids)


def _describe_reading(
    columns: Columns, image: str, one_hot: list[str], diagnoses: list[str], links: list[linking.Link]
) -> str:
    table = columns.table
    labels = [columns.require_label_column(columns.label_columns)] if columns.label_columns else []
    roles = {
        "images": [image],
        "classes": one_hot or labels,
        "diagnoses": diagnoses,
        "groups": _find_group_columns(columns, None),
        **{f"{kind}s": [link.column for link in links if link.kind == kind] for kind in LINK_KINDS},
    }
    read = ", ".join(f"{role} from {' and '.join(map(repr, own))}" for role, own in roles.items() if own)
    used = {*labels, *(column for own in roles.values() for column in own)}
    used |= {*table.matching([*ID_ALIASES, *SPLIT_ALIASES, *SOURCE_ALIASES]), *find_split_columns(table)}
    unused = [repr(column) for column in table.columns if column not in used]
    if not unused:
        return f"Read {read}."
    sentences = f"Read {read}. Not used: {listing(unused, 12)}."
    if links or columns.options.patient_column:
        return sentences
    return f"{sentences} If one of them names the patient, give it as --patient-column."


def _read_own_table(columns: Columns, image: str) -> Source:
    table = columns.table
    rows = pd.DataFrame(columns.find_images([image]))
    # Of several ids, the image's is the one that was chosen as the image, or else the first of the aliases.
    ids = table.list_by_alias(ID_ALIASES)
    own_id = ids[0] if ids and image not in ids else image
    rows["id"] = table.ids(own_id).str.replace("\\", "/")
    if Path(table.name).stem == _IMAGEFOLDER_TABLE and not columns.label_columns:
        folders = rows["image"].str.extract(r"([^/\\]+)[/\\][^/\\]+$")[0]
        if folders.nunique() > 1 and not folders.str.lower().isin(SPLIT_SPELLINGS).any():
            columns = replace(columns, table=table.with_column("label", folders))
    rows["label"] = columns.read_labels(*columns.label_columns or LABEL_ALIASES)
    return Source(rows)


def _find_diagnosis_columns(columns: Columns, entry: CatalogEntry | None) -> list[str]:
    """Find the one column of diagnoses, or none. A known dataset's reader has its own."""
    table, asked = columns.table, columns.options.diagnosis_column
    if declines_diagnoses(columns.options):
        return []
    if asked:
        column = table.require("diagnosis", [], given=asked, flag="--diagnosis-column")
        count = name_diagnoses(table.text(column)).nunique()
        table.check_count(count, count, column, limits.CLASSES, "diagnoses")
        return [column]
    free = set() if entry else set(list_distinct_columns(table)) - set(table.matching(columns.label_columns))
    headed = (column for column in table.list_by_alias(DIAGNOSIS_ALIASES) if column in free)
    return [column for column in headed if holds_diagnoses(table.text(column))][:1]


def _describe_absent_links(columns: Columns, rows: pd.DataFrame, entry: CatalogEntry | None) -> list[str]:
    """Refuse to split a dataset whose table of lesions is missing, unless the split ignores them anyway."""
    table, options = columns.table, columns.options
    absent = [one.file for one in (entry.companions if entry else ()) if not table.matching(one.marks)]
    if not absent or "patient" in rows or columns.declines_links:
        return []
    if options.protocol == "all" or options.protocol.startswith("paper-"):
        return [f"{absent[0]} was not found, so images of one lesion count as separate lesions."]
    raise FairDiscoError(
        f"{absent[0]} is not beside {table.name}, and only it says which images show one lesion. Put it "
        f"there, or let such images fall on both sides of the split with --patient-column {NO_COLUMN}."
    )


def _read_groups(columns: Columns, entry: CatalogEntry | None, about: DatasetIdentity) -> Grouping:
    table, chosen = columns.table, _find_group_columns(columns, entry)
    if not chosen:
        notes = [] if columns.declines_groups else _describe_no_groups(columns, entry, about)
        return Grouping(pd.Series([None] * len(table), dtype=object), "group", "categories", {}, None, notes)
    if entry is None:
        return read_groups(table, chosen)
    for column in chosen if entry.unknown_groups else []:
        text = table.text(column)
        table = table.with_column(column, text.mask(text.str.upper().isin(entry.unknown_groups), ""))
    scales = {header_key(header): scale for header, scale in entry.scales.items()}
    grouping = read_groups(table, chosen, scales.get(header_key(chosen[0])))
    if entry.group_note and about.licence and set(chosen) & set(table.matching(entry.group)):
        grouping.notes.append(entry.group_note)
    return grouping


def _find_group_columns(columns: Columns, entry: CatalogEntry | None) -> list[str]:
    table, options = columns.table, columns.options
    if columns.declines_groups:
        return []
    if given := options.group_columns:
        return [table.require("skin type", [], given=name, flag="--group-column") for name in given]
    own = [header for header in entry.group if columns.has(header)] if entry else []
    column = table.find("skin type", own[:1] or GROUP_ALIASES, flag="--group-column")
    return [column] if column else []


def _describe_no_groups(columns: Columns, entry: CatalogEntry | None, about: DatasetIdentity) -> list[str]:
    """Refuse a table that may have skin types under another header, and say so of one that has none."""
    table, options = columns.table, columns.options
    likely = _find_likely_skin_columns(columns)
    # Whoever asks to keep rows with no group, in a table with no such column, asks to go without groups.
    if likely and not (options.keep_unknown_groups and "keep_unknown_groups" in options.model_fields_set):
        raise FairDiscoError(
            f"{table.name} has no column with a usual name for skin types, but {listing(map(repr, likely))} "
            f"may hold them. Give --group-column {likely[0]!r}, or --group-column {NO_COLUMN} for no groups."
        )
    offered = listing([*likely, *table.matching(entry.attributes if entry else ())])
    remedy = "Choose another attribute with --group-column"
    if offered:
        remedy += f" (these could serve: {offered})"
    if not options.keep_unknown_groups:
        raise FairDiscoError(
            f"{about.name} has no skin types. Its columns are: {listing(table.columns, 30)}. {remedy}, "
            "or go without groups with --keep-unknown-groups."
        )
    return [f"No skin types were read, so there are no figures by group. {remedy}."] if offered else []


def _find_likely_skin_columns(columns: Columns) -> list[str]:
    table, options = columns.table, columns.options
    taken = table.matching([*list_flagged_columns(options), *LABEL_ALIASES, *ID_ALIASES, *IMAGE_ALIASES])
    free = [name for name in list_distinct_columns(table) if name and name not in taken]
    return [name for name in free if linking.looks_like_skin_types(name, table.text(name))]


def regroup(joined: Source, parts: list[Source]) -> None:
    """Give the groups of several tables, which each chose their own, one spelling and one scale."""
    grouped = [part for part in parts if part.rows["group"].notna().any()] or parts
    # One table's few values may pass for skin types, which the others' show that they are not.
    leading = next((part for part in grouped if part.scale == "categories"), grouped[0])
    joined.scale, joined.attribute = leading.scale, leading.attribute
    joined.group_names = {group: name for part in parts for group, name in part.group_names.items()}
    if joined.scale == "categories":
        joined.rows["group"] = read_group_column(
            read_table(joined.rows[["id", "group"]]), "group", "categories"
        )
