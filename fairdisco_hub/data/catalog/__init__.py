"""The datasets that are recognised as downloaded, one file each."""

from functools import cache

from fairdisco_hub.data.catalog import (
    ddi,
    fitzpatrick17k,
    fitzpatrick17k_c,
    ham10000,
    isic2019,
    isic2020,
    milk10k,
    pad_ufes_20,
    scin,
)
from fairdisco_hub.data.catalog.entry import MALIGNANT, NON_MALIGNANT, SHARED_CLASSES, CatalogEntry
from fairdisco_hub.tables import Table, label_key

__all__ = ["CATALOG", "SHARED_CLASSES", "CatalogEntry", "find_entry", "list_known_classes"]

# The first whose headers fit wins, so an edition with more columns goes before its original.
CATALOG = (
    fitzpatrick17k_c.ENTRY,
    fitzpatrick17k.ENTRY,
    ddi.ENTRY,
    milk10k.ENTRY,
    pad_ufes_20.ENTRY,
    scin.ENTRY,
    isic2019.ENTRY,
    isic2020.ENTRY,
    ham10000.ENTRY,
    ham10000.CHALLENGE_ENTRY,
)


def find_entry(table: Table) -> CatalogEntry | None:
    """Find the dataset whose main table this is."""
    return next((entry for entry in CATALOG if entry.fits(table)), None)


@cache
def list_known_classes() -> dict[str, list[str]]:
    """List the coarser names of the catalogue's classes, by `label_key`: finest first, ending in DDI's."""
    two = {name: MALIGNANT if name == MALIGNANT else NON_MALIGNANT for name in SHARED_CLASSES}
    coarser = {
        label_key(name): [*above, two[above[-1]]]
        for entry in reversed(CATALOG)
        for name, above in entry.taxonomy.items()
    }
    return coarser | {name: [two[name]] for name in SHARED_CLASSES}
