"""The check of one dataset or several, which reports what would stop a run and does not stop at it."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from fairdisco_hub import limits
from fairdisco_hub.auditing.findings import SMALL_CELL
from fairdisco_hub.data.combine import align_surveys, describe_whole, open_several
from fairdisco_hub.data.dataset import list_obstacles
from fairdisco_hub.data.protocols import REACHES_TEST, REACHES_VALIDATION, find_clusters
from fairdisco_hub.data.sources.opening import DUPLICATES, Data, open_source
from fairdisco_hub.data.splits import NAMED_SPLITS, read_duplicate_pairs
from fairdisco_hub.data.survey import Survey, count_cells, sort_names, survey, survey_together
from fairdisco_hub.duplicates.pairs_file import check_extendable, write_duplicates
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.records.data import (
    UNKNOWN_GROUP,
    Association,
    DuplicateSearch,
    JointSummary,
    ListedPairs,
    LopsidedLoss,
    LossShare,
    SmallCell,
    Summary,
)
from fairdisco_hub.records.settings import SPLITS, DataOptions
from fairdisco_hub.tables import shown_group

# A loss is lopsided if it is both plain beyond chance and large, among values with enough rows to tell.
_MOST_P, _LEAST_SPREAD, _LEAST_ROWS = 0.01, 0.1, 10
_STRONG_ASSOCIATION = 0.2


def _find_lopsided_losses(found: Survey) -> list[LopsidedLoss]:
    """Find where rows without an image, or without a group, fall unevenly on the classes or groups."""
    source, rows = found.source, found.rows
    groups = rows["group"].dropna().map(lambda group: shown_group(group, source.scale, source.group_names))
    values = {"class": rows["label"], source.attribute: groups.reindex(rows.index)}
    for name, column in {"source": "source", "kind of photograph": "kind"}.items():
        if column in rows and rows[column].nunique() <= limits.GROUPS:
            values[name] = rows[column].mask(rows[column] == "")
    called_for = found.used.index.union(found.lost.index)
    no_image = ~rows["split"][called_for].isin(SPLITS)
    losses = [_measure_loss("image", by, cells[called_for], no_image) for by, cells in values.items()]
    if rows["group"].isna().any():
        losses.append(_measure_loss("group", "class", rows["label"], rows["group"].isna()))
    return [loss for loss in losses if loss]


def _measure_loss(lacking: str, by: str, values: pd.Series, lost: pd.Series) -> LopsidedLoss | None:
    counts = lost.groupby(values).agg(["sum", "size"]).query(f"size >= {_LEAST_ROWS}")
    shares = counts["sum"] / counts["size"]
    if len(counts) < 2 or shares.max() - shares.min() < _LEAST_SPREAD:
        return None
    if chi2_contingency([counts["sum"], counts["size"] - counts["sum"]]).pvalue > _MOST_P:
        return None
    # Of equal shares, the value with most rows is named.
    ordered = counts.assign(share=shares).sort_values("size", ascending=False, kind="stable")
    most, least = (
        LossShare(value=value, lacking=counts["sum"][value], rows=counts["size"][value])
        for value in (ordered["share"].idxmax(), ordered["share"].idxmin())
    )
    return LopsidedLoss(lacking=lacking, by=by, most=most, least=least)


def _describe_leaks(summary: Summary) -> list[str]:
    return [
        f"Rows that share a patient or a photograph with a {side} row are left out ({count:,})."
        for side, reason in (("test", REACHES_TEST), ("validation", REACHES_VALIDATION))
        if (count := summary.count_left_out(reason))
    ]


def _describe_copies(summary: Summary) -> list[str]:
    if not summary.copies:
        return []
    return [
        f"Photographs with identical, re-saved or resized copies: {len(summary.copies):,}, in "
        f"{sum(map(len, summary.copies)):,} files, such as {listing(summary.copies[0], 3)}."
    ]


def _describe_losses(summary: Summary) -> list[str]:
    def describe_loss(loss: LopsidedLoss) -> str:
        most, least = (
            f"{share.lacking / share.rows:.0%} of {share.value} ({share.lacking:,} of {share.rows:,})"
            for share in (loss.most, loss.least)
        )
        return f"{most} against {least}"

    lines = []
    if images := [
        f"by {loss.by}, {describe_loss(loss)}" for loss in summary.lopsided if loss.lacking == "image"
    ]:
        lines.append(
            f"Missing photographs are lopsided, so those here are no random sample. "
            f"Missing {'; '.join(images)}."
        )
    uneven = "".join(
        f", unevenly: {describe_loss(loss)}" for loss in summary.lopsided if loss.lacking == "group"
    )
    if untyped := summary.count_left_out(UNKNOWN_GROUP):
        cannot_keep = "out-domain" in summary.protocol or summary.split in NAMED_SPLITS
        remedy = "" if cannot_keep else " --keep-unknown-groups keeps them."
        lines.append(f"Rows with no {summary.attribute} are left out ({untyped:,}){uneven}.{remedy}")
    elif uneven:
        lines.append(
            f"Some rows have no {summary.attribute}{uneven}. The figures by group therefore cover another "
            "mix of classes than the overall ones."
        )
    return lines


def _describe_pairs(summary: Summary) -> list[str]:
    pairs = summary.listed_pairs
    if pairs is None or not pairs.pairs:
        return []
    finer = f" ({pairs.labels_differ:,} in class)" if pairs.labels_differ != pairs.diagnoses_differ else ""
    one_untyped = f" In {pairs.one_group_unknown:,} more, only one has a {summary.attribute}."
    crossing = (
        f"{pairs.across_splits:,} cross the split." if pairs.across_splits else "None crosses the split."
    )
    return [
        f"duplicates.csv lists {pairs.pairs:,} pairs of near-copies, over {pairs.images:,} images. "
        f"{pairs.groups_differ:,} differ in {summary.attribute} and {pairs.diagnoses_differ:,} in "
        f"diagnosis{finer}.{one_untyped if pairs.one_group_unknown else ''} {crossing}"
    ]


def _describe_cells(summary: Summary) -> list[str]:
    if "test" not in summary.splits or not summary.small_cells:
        return []
    names = {group: shown_group(group, summary.scale, summary.group_names) for group in summary.groups}
    cells = listing(
        (f"{cell.label} in {names[cell.group]} ({cell.test_images})" for cell in summary.small_cells), 6
    )
    remedies = ["train each --fold from 0 to 4 and audit them together"] if summary.fold is not None else []
    unmerged = summary.scale == "fitzpatrick" and any(map(str.isdigit, summary.groups))
    remedies += ["audit with --merge-skin-types"] if unmerged else []
    return [
        f"Cells too small to support a claim (under {SMALL_CELL} test images): {cells}. "
        f"{', or '.join(remedies or ['add images']).capitalize()}."
    ]


def _describe_associations(summary: Summary) -> list[str]:
    strong = [
        f"{' and '.join(pair.between).replace('group', summary.attribute)} ({pair.cramers_v:.2f})"
        for pair in summary.associations
        if (pair.cramers_v or 0) >= _STRONG_ASSOCIATION
    ]
    lead = "These go together, so a model can learn one in place of the other (Cramér's V)"
    return [f"{lead}: {'; '.join(strong)}."] if strong else []


def _summarise(found: Survey, *, among_several: bool = False) -> Summary:
    rows, used, options = found.rows, found.used, found.options
    kept = (rows["split"] != UNKNOWN_GROUP) & options.keep_unknown_groups
    known = rows[rows["label"].notna() & (rows["group"].notna() | kept)]
    description = found.describe()
    description.classes, description.groups = sort_names(rows["label"]), sort_names(known["group"])
    if not used.empty and (missing := found.advise_on_missing()):  # With no image at all, it is an obstacle.
        description.notes.append(missing)
    summary = Summary(
        **dict(description),
        usable_rows=len(used),
        table=count_cells(known),
        usable=count_cells(used),
        splits={name: count_cells(rows) for name in SPLITS if len(rows := used[used["split"] == name])},
        unreadable=found.list_unreadable(),
        small_cells=_find_small_cells(used, options.protocol),
        associations=_measure_associations(known if used.empty else used),
        crossing=found.list_crossings(),
        copies=found.list_copies(),
        listed_pairs=_count_listed_pairs(found),
        read_as=found.source.read_as,
        lopsided=_find_lopsided_losses(found),
        obstacles=list_obstacles(found, may_have_one_class=among_several),
    )
    summary.findings = [
        *_describe_leaks(summary),
        *_describe_losses(summary),
        *_describe_copies(summary),
        *_describe_pairs(summary),
        *_describe_cells(summary),
        *_describe_associations(summary),
    ]
    return summary


def _count_listed_pairs(found: Survey) -> ListedPairs | None:
    if found.source.duplicates is None:
        return None
    rows, listed = found.rows.set_index("id"), found.splitting.pairs or read_duplicate_pairs(found.source)
    pairs = {(min(a, b), max(a, b)) for a, b in listed if a != b and a in rows.index and b in rows.index}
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


def compute_cramers_v(counts: np.ndarray) -> float | None:
    """Compute Cramér's V of a contingency table, less what chance alone gives it (Bergsma's correction).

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


def _find_small_cells(used: pd.DataFrame, protocol: str) -> list[SmallCell]:
    test = used[used["split"] == "test"]
    counts = count_cells(test)
    # Out of domain, the training groups are absent from the test split by design.
    groups = sort_names((test if "out-domain" in protocol else used)["group"])
    cells = [
        SmallCell(label=label, group=group, test_images=counts.get(label, {}).get(group, 0))
        for label in sort_names(used["label"])
        for group in groups
    ]
    small = [cell for cell in cells if cell.test_images < SMALL_CELL]
    return sorted(small, key=lambda cell: cell.test_images)


def _measure_associations(rows: pd.DataFrame) -> list[Association]:
    columns = {"class": rows["label"], "group": rows["group"]}
    # A column with a value for nearly every row, such as a URL, names no sources.
    if "source" in rows and 1 < rows["source"].nunique() <= limits.GROUPS:
        columns["source"] = rows["source"].mask(rows["source"] == "")
    return [
        Association(
            between=(one, other),
            cramers_v=compute_cramers_v(pd.crosstab(columns[one], columns[other]).to_numpy()),
        )
        for one, other in combinations(columns, 2)
    ]


def check_data(
    data: Any,
    *,
    pairs_file: str | Path | None = None,
    exact_only: bool = False,
    device: str | None = None,
    **data_options: Any,
) -> Summary | JointSummary:
    """Count a dataset, or a list of several, and find what is missing, too small, lopsided or copied.

    Args:
        pairs_file: Also search for exact and near copies, and add their pairs to this CSV file.
        exact_only: Search only for identical files, which needs no model.
        data_options: As `load_dataset` takes them.
    """
    if exact_only and not pairs_file:
        raise FairDiscoError("--exact-only is for a search. Add --find-duplicates FILE.")
    options = DataOptions.from_arguments(**data_options)
    datas = data if isinstance(data, list) else [data]
    if not pairs_file:
        return DataCheck(datas, options).summarise()
    path = Path(pairs_file)
    check_extendable(path, inputs=[*datas, options.split, options.images])
    from fairdisco_hub.duplicates.by_embedding import find_duplicates  # Slow to import.

    check = DataCheck(datas, options)
    pairs = check.compare_within_scales(find_duplicates(check.rows, exact_only=exact_only, device=device))
    pairs = write_duplicates(pairs, path)
    if path.name == DUPLICATES:  # It may lie beside the table, and so change the split.
        check = DataCheck(datas, options)
    summary = check.summarise()
    summary.duplicates = check.summarise_search(pairs, str(path))
    return summary


class DataCheck:
    def __init__(self, datas: Sequence[Data], options: DataOptions) -> None:
        self._options, self._several, self._obstacles = options, len(datas) > 1, []
        if not self._several:
            self._surveys = [survey(open_source(datas[0], options), options, ImageCache(None))]
        else:
            self._surveys = survey_together(open_several(datas, options), ImageCache(None))
            try:
                self._surveys = align_surveys(self._surveys)
            except FairDiscoError as error:
                self._obstacles.append(str(error))

    @property
    def rows(self) -> pd.DataFrame:
        """This holds every row of every table. Of several datasets, an id starts with its dataset's name."""
        frames = []
        for found in self._surveys:
            prefix = found.source.about.prefix if self._several else ""
            frames.append(found.rows.assign(id=prefix + found.rows["id"], dataset=found.source.about.name))
        return pd.concat(frames, ignore_index=True).fillna({"label": ""})

    def summarise(self) -> Summary | JointSummary:
        if not self._several:
            return _summarise(self._surveys[0])
        parts = [_summarise(found, among_several=True) for found in self._surveys]
        return JointSummary(
            name=" + ".join(part.name for part in parts),
            classes=self._surveys[0].shared,
            datasets=parts,
            notes=describe_whole(self._surveys, self._options),
            obstacles=self._obstacles,
        )

    def compare_within_scales(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Keep the pairs of a search from being said to differ in group where their scales do."""
        scales = {found.source.about.name: found.source.scale for found in self._surveys}
        one, other = (datasets.map(scales) for datasets in self._look_up_ends(pairs, "dataset"))
        return pairs.assign(groups_differ=pairs["groups_differ"] & (one == other))

    def summarise_search(self, pairs: pd.DataFrame, file: str) -> DuplicateSearch:
        one, other = self._look_up_ends(pairs, "split")
        first, second = self._look_up_ends(pairs, "dataset")
        joined = find_clusters(self.rows["id"], zip(pairs["a"], pairs["b"], strict=True))
        return DuplicateSearch(
            file=file,
            pairs=len(pairs),
            exact=(pairs["match"] == "exact").sum(),
            labels_differ=pairs["labels_differ"].sum(),
            groups_differ=pairs["groups_differ"].sum(),
            across_splits=((one != other) & one.isin(SPLITS) & other.isin(SPLITS)).sum(),
            across_datasets=(first != second).sum(),
            largest_cluster=max(Counter(joined).values()) if len(pairs) else 0,
        )

    def _look_up_ends(self, pairs: pd.DataFrame, column: str) -> list[pd.Series]:
        values = self.rows.set_index("id")[column]
        return [pairs[side].map(values) for side in "ab"]
