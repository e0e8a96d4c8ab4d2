"""Fitzpatrick17k-C: the same table less duplicates and faulty rows, with new file names and a split."""

from dataclasses import replace

from fairdisco_hub.data.catalog import fitzpatrick17k

_ORIGINAL = fitzpatrick17k.ABOUT

ENTRY = replace(
    fitzpatrick17k.ENTRY,
    about=replace(
        _ORIGINAL,
        name="Fitzpatrick17k-C",
        credit=f"Abhishek et al., Scientific Data 2025, after {_ORIGINAL.credit}",
        url="https://doi.org/10.5281/zenodo.11101337",
        obtain=f"Fitzpatrick17k-C is at doi.org/10.5281/zenodo.11101337. {_ORIGINAL.obtain}",
    ),
    file="Fitzpatrick17k-C.csv",
    marks=(*fitzpatrick17k.ENTRY.marks, "new_img_name"),
)
