"""Whose rows a table with a known dataset's headers has: that dataset's, the user's, or both."""

from collections.abc import Sequence
from typing import NamedTuple

from fairdisco_hub.data.catalog import Entry
from fairdisco_hub.data.source import About
from fairdisco_hub.tables import Table


class Provenance(NamedTuple):
    about: About
    note: str = ""
    """What every result must say."""
    remark: str = ""
    """What only the user is told, so that no record names a dataset that played no part."""


def count_published(entry: Entry, table: Table) -> int:
    return int(entry.published.mark_rows(table).sum())


def establish(name: str, tables: Sequence[tuple[Entry | None, Table]]) -> Provenance:
    """Say what the dataset of these tables is. `name` is for one that is not wholly a public one."""
    counts = [(entry, count_published(entry, table)) for entry, table in tables if entry]
    if not counts:
        return Provenance(About(name))
    entry, _ = max(counts, key=lambda pair: pair[1])
    known, total = entry.about, sum(len(table) for _, table in tables)
    published = sum(count for other, count in counts if other.about == known)
    if not published:
        remark = (
            f"The table has the headers of {known.name} and is read as that is, but has none of its ids, so "
            f"it is private data. If it holds that dataset's photographs, their licence is {known.licence}."
        )
        return Provenance(About(name, stratify_paper=known.stratify_paper), remark=remark)
    if published == total and is_enough(entry, tables):
        return Provenance(known)
    if entry.published.whole:
        credit, found = None, f"The rows are numbered as {known.name}'s are, but are not its whole table"
    else:
        credit = f"In part from {known.name}: {known.credit}"
        found = f"Only {published:,} of the {total:,} rows have ids of {known.name}"
    return Provenance(
        About(name, licence=known.licence, credit=credit, stratify_paper=known.stratify_paper),
        f"{found}, so the data counts as private. That dataset's licence, {known.licence}, is kept.",
    )


def is_enough(entry: Entry, tables: Sequence[tuple[Entry | None, Table]]) -> bool:
    return entry.published.whole in (None, sum(len(table) for _, table in tables))
