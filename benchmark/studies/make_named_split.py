"""Write a named split from a data folder: the in-domain rule on its table, for the images that it holds.

    python benchmark/studies/make_named_split.py DATA fairdisco_hub/data/named_splits/NAME.csv

A published split never changes. Give a new one a new name, and a line in `NAMED_SPLITS`.
"""

import sys
from pathlib import Path

import pandas as pd

from fairdisco_hub.data import protocols
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.data.survey import survey
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.records.settings import DataOptions


def format_split(data: Path, name: str) -> str:
    options = DataOptions(keep_unknown_groups=False, find_duplicates=False)
    found = survey(open_source(data, options), options, ImageCache(None))
    known = found.rows[found.rows["group"].notna()]
    tested, validated = protocols.deal_folds(known)
    rows = known.assign(fold=tested, validates=validated).loc[found.used.index].sort_values("id")
    rows["validates"] = rows["validates"].astype(str).replace("-1", "")
    shared = rows["cluster"].where(rows["cluster"].duplicated(keep=False))
    rows["cluster"] = [str(code + 1) if code >= 0 else "" for code in pd.factorize(shared)[0]]
    about = found.source.about
    clusters = "The clusters are model-labelled." if found.source.duplicates else "None were looked for."
    heading = (
        f"# {name}, split format 1: {len(rows):,} images of {about.name}, by its own ids.\n"
        f"# Credit: {about.credit} Licence of the dataset: {about.licence}.\n"
        "# fold: the fold that tests the image. validates: the fold that validates on it. "
        "Other folds train on it.\n"
        f"# cluster: equal for near-duplicates. {clusters}\n"
    )
    return heading + rows[["id", "fold", "validates", "cluster"]].to_csv(index=False, lineterminator="\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data, out = map(Path, sys.argv[1:])
    out.write_text(format_split(data, out.stem), encoding="utf-8", newline="\n")
