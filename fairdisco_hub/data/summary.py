"""A dataset counted: its cells, what goes together in it, and what crosses its splits."""

from itertools import combinations

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.auditing.findings import SMALL_CELL
from fairdisco_hub.data.findings import findings, lopsided_losses
from fairdisco_hub.data.prepare import obstacles
from fairdisco_hub.data.splitting import duplicate_pairs
from fairdisco_hub.data.survey import Survey, cell_counts, in_order
from fairdisco_hub.records.data import UNKNOWN_GROUP
from fairdisco_hub.records.data_options import SPLITS
from fairdisco_hub.records.data_summary import Association, ListedPairs, SmallCell, Summary


def summarise(found: Survey, *, among_several: bool = False) -> Summary:
    rows, used, options = found.rows, found.used, found.options
    kept = (rows["split"] != UNKNOWN_GROUP) & options.keep_unknown_groups
    known = rows[rows["label"].notna() & (rows["group"].notna() | kept)]
    missing = "" if used.empty else found.advice_on_missing()  # With no image at all, it is an obstacle.
    summary = Summary(
        name=found.source.about.name,
        synthetic=found.source.about.synthetic,
        credit=found.source.about.credit,
        protocol=options.protocol,
        fold=options.fold if found.splitting.has_folds else None,
        split=found.splitting.name,
        partial=found.partial,
        table_rows=len(found.rows),
        usable_rows=len(used),
        classes=in_order(found.rows["label"]),
        class_map=found.class_map,
        groups=in_order(known["group"]),
        scale=found.source.scale,
        attribute=found.source.attribute,
        group_names=found.source.group_names,
        table=cell_counts(known),
        usable=cell_counts(used),
        splits={name: cell_counts(rows) for name in SPLITS if len(rows := used[used["split"] == name])},
        left_out=found.left_out(),
        unreadable=found.unreadable(),
        small_cells=_small_cells(used, options.protocol),
        associations=_associations(known if used.empty else used),
        crossing=found.crossings(),
        copies=found.copies(),
        listed_pairs=_listed_pairs(found),
        read_as=found.source.read_as,
        lopsided=lopsided_losses(found),
        notes=[*found.notes(), *([missing] if missing else [])],
        obstacles=obstacles(found, may_have_one_class=among_several),
    )
    summary.findings = findings(summary)
    return summary


def _listed_pairs(found: Survey) -> ListedPairs | None:
    if found.source.duplicates is None:
        return None
    rows, listed = found.rows.set_index("id"), found.splitting.pairs or duplicate_pairs(found.source)
    pairs = {
        (min(pair), max(pair))
        for pair in listed
        if pair[0] != pair[1] and all(end in rows.index for end in pair)
    }
    a, b = (rows.loc[[pair[end] for pair in pairs]].reset_index() for end in (0, 1))

    def differ(column: str) -> pd.Series:
        return a[column].notna() & b[column].notna() & (a[column] != b[column])

    return ListedPairs(
        pairs=len(pairs),
        images=len({*a["id"], *b["id"]}),
        labels_differ=differ("label").sum(),
        diagnoses_differ=differ("diagnosis" if "diagnosis" in rows else "condition").sum(),
        groups_differ=differ("group").sum(),
        one_group_unknown=(a["group"].isna() != b["group"].isna()).sum(),
        across_splits=(differ("split") & a["split"].isin(SPLITS) & b["split"].isin(SPLITS)).sum(),
    )


def cramers_v(counts: np.ndarray) -> float | None:
    """Cramér's V of a contingency table, less what chance alone gives it (Bergsma's correction).

    With phi2 = chi2 / n over r rows and c columns, V = sqrt(max(0, phi2 - (r-1)(c-1)/(n-1)) / (k - 1)),
    where k is the lesser of r - (r-1)^2/(n-1) and c - (c-1)^2/(n-1). None where there is too little to say.
    """
    n, (r, c) = counts.sum(), counts.shape
    if min(r, c) < 2 or max(r, c) >= n:
        return None
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / n
    phi2 = ((counts - expected) ** 2 / expected).sum() / n
    k = min(size - (size - 1) ** 2 / (n - 1) for size in (r, c))
    return min(1.0, float(np.sqrt(max(0, phi2 - (r - 1) * (c - 1) / (n - 1)) / (k - 1))))


def _small_cells(used: pd.DataFrame, protocol: str) -> list[SmallCell]:
    test = used[used["split"] == "test"]
    counts = cell_counts(test)
    # Out of domain, the training groups are absent from the test split by design.
    groups = in_order((test if "out-domain" in protocol else used)["group"])
    cells = [
        SmallCell(label=label, group=group, test_images=counts.get(label, {}).get(group, 0))
        for label in in_order(used["label"])
        for group in groups
    ]
    return sorted(
        (cell for cell in cells if cell.test_images < SMALL_CELL), key=lambda cell: cell.test_images
    )


def _associations(rows: pd.DataFrame) -> list[Association]:
    columns = {"class": rows["label"], "group": rows["group"]}
    # A column with a value for nearly every row, such as a URL, names no sources.
    if "source" in rows and 1 < rows["source"].nunique() <= limits.GROUPS:
        columns["source"] = rows["source"].mask(rows["source"] == "")
    return [
        Association(
            between=(one, other), cramers_v=cramers_v(pd.crosstab(columns[one], columns[other]).to_numpy())
        )
        for one, other in combinations(columns, 2)
    ]
