"""From one table to a `Source`: by the catalogue's entry, or as a table of the user's own."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairdisco_hub.data.catalog import CATALOG, SHARED_CLASSES, Entry
from fairdisco_hub.data.columns import ID_ALIASES, IMAGE_ALIASES, LABEL_ALIASES, NO_COLUMN, Columns
from fairdisco_hub.data.grouping import dataset_groups, group_columns
from fairdisco_hub.data.held_out import keep_own_split, split_columns
from fairdisco_hub.data.linking import (
    Link,
    catalogued_links,
    declines_links,
    headed_links,
    refuse_unknown_ids,
    shared_keys,
    unit_names,
)
from fairdisco_hub.data.provenance import Provenance
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.splitting import SPLIT_ALIASES, SPLIT_SPELLINGS
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.tables import GROUP_ALIASES, PATIENT_ALIASES, Table, read_table
from fairdisco_hub.tables.links import LINK_KINDS

_SOURCE_ALIASES = ("source", "atlas")


def read_data_table(path: Path, options: DataOptions) -> Table:
    given = (options.image_column, options.label_column, *options.group_columns, options.patient_column)
    known = (*IMAGE_ALIASES, *ID_ALIASES, *LABEL_ALIASES, *GROUP_ALIASES, *PATIENT_ALIASES)
    marks = (mark for entry in CATALOG for mark in entry.marks)
    return read_table(path, expected=[*known, *marks, *filter(None, given)], encoding=options.encoding)


def read_source(columns: Columns, entry: Entry | None, origin: Provenance, path: Path | None) -> Source:
    """Read a table. A split that its user made may lie beside `path`."""
    table, options = columns.table, columns.options
    _check_classes(options.classes, entry)
    if not entry:
        _refuse_missing_columns(columns)
    image = "" if entry else _own_image_column(columns)
    groups = dataset_groups(columns, entry, origin.about)
    source = entry.read(columns) if entry else _own(columns, image)
    positions, rows = source.rows.index, source.rows.reset_index(drop=True)

    def by_row(cells: pd.Series) -> pd.Series:
        return cells.iloc[positions].reset_index(drop=True)

    rows["group"] = by_row(groups.groups)
    for column in ("stratum", "condition"):
        if column not in rows:
            rows[column] = rows["label"]
    taken = _columns_in_use(columns, entry)
    links = headed_links(columns, ["patient"] if origin.about.public else LINK_KINDS, taken)
    links += catalogued_links(columns, entry.links if entry else ())
    if not origin.about.public:
        refuse_unknown_ids(columns, links, [*taken, image, *(entry.marks if entry else ())])
        rows["links"] = by_row(shared_keys(links, len(table)))
    if keys := [by_row(link.keys) for link in links] + ([rows.pop("link")] if "link" in rows else []):
        rows["patient"] = unit_names(rows["id"], keys)
    if "source" not in rows and len(found := table.matching(_SOURCE_ALIASES)) == 1:
        rows["source"] = by_row(table.text(found[0]))
    distinct = [column for column in table.columns if table.columns.count(column) == 1]
    published = entry.taxonomy if entry else {}
    taxonomy = source.taxonomy or {own: list(above) for own, above in published.items()}
    described = bool(published) and options.label_column is None
    unplaced = set(rows["label"].dropna()) - {*taxonomy, *SHARED_CLASSES} if described else set()
    # Records are published, so they get the file's name without its folder.
    guesses = [note.replace(table.name, Path(table.name).name) for note in table.notes]
    source = replace(
        source,
        rows=rows,
        about=origin.about,
        taxonomy=taxonomy,
        unplaced=unplaced,
        scale=groups.scale,
        attribute=groups.attribute,
        group_names=groups.names,
        table=pd.DataFrame({column: by_row(table.text(column)) for column in distinct}),
        notes=[
            *filter(None, [origin.note]),
            *guesses,
            *source.notes,
            *groups.notes,
            *_on_absent_links(columns, rows, entry),
        ],
        read_as=origin.remark if entry else _read_as(columns, image, links),
    )
    keep_own_split(source, columns, positions, path)
    return source


def _check_classes(count: int | None, entry: Entry | None) -> None:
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


def _refuse_missing_columns(columns: Columns) -> None:
    """Name all that are missing at once. One alone has its own message."""
    table, options = columns.table, columns.options
    found = {
        "image": options.image_column or table.matching([*IMAGE_ALIASES, *ID_ALIASES]),
        "label": options.label_column or table.matching(LABEL_ALIASES) or _in_folders(table),
        "group": options.group_columns or options.keep_unknown_groups or table.matching(GROUP_ALIASES),
    }
    if len(missing := [role for role, column in found.items() if not column]) > 1:
        roles = " or ".join(missing).replace("group", "skin type")
        raise FairDiscoError(
            f"{table.name} has no {roles} column. Its columns are: {listing(table.columns, 30)}. "
            f"Name them with {' and '.join(f'--{role}-column' for role in missing)}."
        )


def _in_folders(table: Table) -> bool:
    """An imagefolder may give its classes as the names of folders."""
    return Path(table.name).stem == "metadata"


def _columns_in_use(columns: Columns, entry: Entry | None) -> list[str]:
    """List the columns that give classes, groups or sources, and so link no rows."""
    table, label = columns.table, columns.options.label_column
    labels = table.matching([label] if label else LABEL_ALIASES)
    return [*labels, *group_columns(columns, entry), *table.matching(_SOURCE_ALIASES)]


def _read_as(columns: Columns, image: str, links: list[Link]) -> str:
    table, options = columns.table, columns.options
    has_labels = options.label_column or table.matching(LABEL_ALIASES)
    roles = {
        "images": [image],
        "classes": [columns.label_column(LABEL_ALIASES)] if has_labels else [],
        "groups": group_columns(columns, None),
        **{f"{kind}s": [link.column for link in links if link.kind == kind] for kind in LINK_KINDS},
    }
    read = ", ".join(f"{role} from {' and '.join(map(repr, own))}" for role, own in roles.items() if own)
    used = {column for own in roles.values() for column in own}
    used |= set(table.matching([*ID_ALIASES, *SPLIT_ALIASES, *_SOURCE_ALIASES]))
    used |= set(split_columns(table))
    unused = [repr(column) for column in table.columns if column not in used]
    sentences = [f"Read {read}.", *[f"Not used: {listing(unused, 12)}."] * bool(unused)]
    if unused and not links and not columns.options.patient_column:
        sentences.append("If one of them names the patient, give it as --patient-column.")
    return " ".join(sentences)


def _own_image_column(columns: Columns) -> str:
    ids = columns.table.matching(ID_ALIASES)
    return columns.image_column(IMAGE_ALIASES if columns.table.matching(IMAGE_ALIASES) or not ids else ids)


def _own(columns: Columns, image: str) -> Source:
    table = columns.table
    ids = table.matching(ID_ALIASES)
    rows = pd.DataFrame(columns.images([image]))
    # Of several ids, the image's is the one that was chosen as the image, or else the first of the aliases.
    own_id = (
        image
        if image in ids or not ids
        else next(found for alias in ID_ALIASES for found in table.matching([alias]))
    )
    rows["id"] = table.ids(own_id).str.replace("\\", "/")
    has_labels = columns.options.label_column or table.matching(LABEL_ALIASES)
    if _in_folders(table) and not has_labels:
        folders = rows["image"].str.extract(r"([^/\\]+)[/\\][^/\\]+$")[0]
        if folders.nunique() > 1 and not folders.str.lower().isin(SPLIT_SPELLINGS).any():
            columns = replace(columns, table=table.with_column("label", folders))
    rows["label"] = columns.labels(*LABEL_ALIASES)
    return Source(rows)


def _on_absent_links(columns: Columns, rows: pd.DataFrame, entry: Entry | None) -> list[str]:
    """Refuse to split a dataset whose table of lesions is missing, unless the split ignores them anyway."""
    table, options = columns.table, columns.options
    absent = [one.file for one in (entry.companions if entry else ()) if not table.matching(one.marks)]
    if not absent or "patient" in rows or declines_links(columns):
        return []
    if options.protocol == "all" or options.protocol.startswith("paper-"):
        return [f"{absent[0]} was not found, so images of one lesion count as separate lesions."]
    raise FairDiscoError(
        f"{absent[0]} is not beside {table.name}, and only it says which images show one lesion. Put it "
        f"there, or let such images fall on both sides of the split with --patient-column {NO_COLUMN}."
    )
