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
from fairdisco_hub.data.splits import read_duplicate_pairs
from fairdisco_hub.data.survey import Survey, count_cells, sort_names, survey, survey_together
from fairdisco_hub.duplicates.pairs_file import PAIRS_MARK, write_duplicates
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import check_output
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.records.data import (
    UNKNOWN_GROUP,
    UNLABELLED,
    Association,
    CellCounts,
    DuplicateSearch,
    JointSummary,
    ListedPairs,
    LopsidedLoss,
    LossShare,
    SmallCell,
    Summary,
)
from fairdisco_hub.records.settings import SPLITS, DataOptions
from fairdisco_hub.tables import band_of, shown_group
from fairdisco_hub.tables.diagnoses import MALIGNANT_KINDS, MELANOMA, PRECANCEROUS_KINDS, sort_diagnoses

# A loss is lopsided if it is both plain beyond chance and large, among values with enough rows to tell.
_MOST_P, _LEAST_SPREAD, _LEAST_ROWS = 0.01, 0.1, 10
_STRONG_ASSOCIATION = 0.2


def _find_lopsided_losses(found: Survey) -> list[LopsidedLoss]:
    """Find where rows without an image, or without a group, fall unevenly on the classes or groups."""
    rows = found.rows
    values = {"class": rows["label"], found.source.attribute: _show_groups(found)}
    for name, column in {"source": "source", "kind of photograph": "image_type"}.items():
        if column in rows and rows[column].nunique() <= limits.GROUPS:
            values[name] = rows[column].mask(rows[column] == "")
    called_for = found.used.index.union(found.lost.index)
    no_image = ~rows["split"][called_for].isin(SPLITS)
    losses = [_compare_shares("image", by, cells[called_for], no_image) for by, cells in values.items()]
    if rows["group"].isna().any():
        losses.append(_compare_shares("group", "class", rows["label"], rows["group"].isna()))
    return [loss for loss in losses if loss]


def _show_groups(found: Survey) -> pd.Series:
    scale, names = found.source.scale, found.source.group_names
    return found.rows["group"].map(lambda group: shown_group(group, scale, names), na_action="ignore")


def _compare_shares(lacking: str, by: str, values: pd.Series, lost: pd.Series) -> LopsidedLoss | None:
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


def _describe_shares(found: LopsidedLoss) -> str:
    most, least = (
        f"{share.lacking / share.rows:.0%} of {share.value} ({share.lacking:,} of {share.rows:,})"
        for share in (found.most, found.least)
    )
    return f"{most} against {least}"


def _describe_losses(summary: Summary, found: Survey) -> list[str]:
    lines = []
    of_images = [loss for loss in summary.lopsided if loss.lacking == "image"]
    if images := "; ".join(f"by {loss.by}, {_describe_shares(loss)}" for loss in of_images):
        lines.append(
            f"Missing photographs are lopsided, so those here are no random sample. Missing {images}."
        )
    if unlabelled := summary.count_left_out(UNLABELLED):
        lines.append(f"Rows with no class are left out as {UNLABELLED} ({unlabelled:,}).")
    of_groups = [loss for loss in summary.lopsided if loss.lacking == "group"]
    uneven = "".join(f", unevenly: {_describe_shares(loss)}" for loss in of_groups)
    if untyped := summary.count_left_out(UNKNOWN_GROUP):
        kept = _count_kept_without_group(found)
        share = "them" if kept == untyped else f"{kept:,} of them"
        remedy = f" --keep-unknown-groups keeps {share}." if kept else ""
        lines.append(f"Rows with no {summary.attribute} are left out ({untyped:,}){uneven}.{remedy}")
    elif uneven:
        lines.append(
            f"Some rows have no {summary.attribute}{uneven}. The figures by group therefore cover another "
            "mix of classes than the overall ones."
        )
    return lines


def _count_kept_without_group(found: Survey) -> int:
    """Try --keep-unknown-groups, since a row with no group may also lack an image or a place in a split."""
    if found.options.keep_unknown_groups or "out-domain" in found.options.protocol:
        return 0
    keeping = found.options.model_copy(update={"keep_unknown_groups": True})
    try:
        tried = survey(found.source, keeping, ImageCache(None))
        used = tried.map_onto(found.shared).used if found.shared else tried.used
    except FairDiscoError:
        return 0
    return int(used["group"].isna().sum())


def _describe_pairs(summary: Summary) -> list[str]:
    pairs = summary.listed_pairs
    if pairs is None or not pairs.pairs:
        return []
    finer = f" ({pairs.labels_differ:,} in class)" if pairs.labels_differ != pairs.diagnoses_differ else ""
    sentences = [
        f"duplicates.csv lists {pairs.pairs:,} pairs of near-copies, over {pairs.images:,} images.",
        f"{pairs.groups_differ:,} differ in {summary.attribute} and {pairs.diagnoses_differ:,} in "
        f"diagnosis{finer}.",
    ]
    if pairs.one_group_unknown:
        sentences.append(f"In {pairs.one_group_unknown:,} more, only one has a {summary.attribute}.")
    sentences.append(
        f"{pairs.across_splits:,} cross the split." if pairs.across_splits else "None crosses the split."
    )
    if pairs.groups_differ:
        sentences.append(
            f"A pair shows one skin, so a wrong {summary.attribute} may blur the gaps between groups."
        )
    if pairs.bands_differ is not None and pairs.bands_differ < pairs.groups_differ:
        sentences.append(
            f"Audit with --merge-skin-types: {pairs.groups_differ - pairs.bands_differ:,} of the "
            f"{pairs.groups_differ:,} then agree."
        )
    return [" ".join(sentences)]


def _describe_cells(summary: Summary, found: Survey) -> list[str]:
    if "test" not in summary.splits or not summary.small_cells:
        return []
    lead = f"Cells too small to support a claim (under {SMALL_CELL} test images)"
    return [f"{lead}: {_list_cells(summary.small_cells, summary)}. {_advise_on_cells(summary, found)}"]


def _list_cells(cells: list[SmallCell], summary: Summary, most: int = 6) -> str:
    names = (shown_group(cell.group, summary.scale, summary.group_names) for cell in cells)
    return listing(
        (f"{cell.label} in {name} ({cell.test_images})" for cell, name in zip(cells, names, strict=True)),
        most,
    )


def _advise_on_cells(summary: Summary, found: Survey) -> str:
    """Count the cells under each remedy, and give the least work that leaves the fewest of them small."""
    used, pooling = found.used, "Train each --fold from 0 to 4 and audit them together"
    remedies, merging = {}, "Audit with --merge-skin-types"
    if _can_merge(found):
        remedies[merging] = used.assign(group=_merge(used["group"]))
    if found.splitting.has_folds:  # Each row is tested in one of the folds.
        remedies[pooling] = used.assign(split="test")
    if len(remedies) == 2:
        remedies[f"{pooling} with --merge-skin-types"] = remedies[merging].assign(split="test")
    left = {advice: _find_small_cells(rows, summary.protocol) for advice, rows in remedies.items()}
    best = min(left, key=lambda advice: len(left[advice]), default=None)
    # Merging leaves fewer cells anyway, so a remedy counts only if it makes a cell large enough.
    if best is None or _count_sound_rows(remedies[best]) <= _count_sound_rows(used):
        return "They need more test images."
    if not left[best]:
        return f"{best}: no cell is then too small."
    return f"{best}: that leaves {_list_cells(left[best], summary, 3)}, for which more images are needed."


def _count_sound_rows(rows: pd.DataFrame) -> int:
    """Count the test rows that lie in cells which are large enough."""
    sizes = rows[rows["split"] == "test"].groupby(["label", "group"]).size()
    return int(sizes[sizes >= SMALL_CELL].sum())


def _can_merge(found: Survey) -> bool:
    return found.source.scale == "fitzpatrick" and any(map(str.isdigit, sort_names(found.rows["group"])))


def _merge(groups: pd.Series) -> pd.Series:
    return groups.map(band_of, na_action="ignore")


def _describe_diagnoses(summary: Summary, found: Survey, diagnosed: pd.DataFrame) -> list[str]:
    cancers = diagnosed[diagnosed["diagnosis"].isin(MALIGNANT_KINDS)]
    if cancers.empty:
        return []
    counts = cancers["diagnosis"].value_counts()
    tested = (
        cancers["diagnosis"][cancers["split"] == "test"].value_counts().reindex(counts.index, fill_value=0)
    )
    kinds = sort_diagnoses(counts.index)
    listed = ", ".join(f"{kind} {counts[kind]:,} ({tested[kind]:,})" for kind in kinds)
    sentences = [f"Cancers and precancers in use (and in the test split): {listed}."]
    for kind in (kind for kind in kinds if kind in PRECANCEROUS_KINDS):
        sentences.append(f"{counts[kind]:,} of these {len(cancers):,} are {kind}, which is precancerous.")
    if few := [kind for kind in kinds if tested[kind] < SMALL_CELL]:
        sentences.append(f"Too few are tested to support a claim on {listing(few)}.")
    lines = [" ".join(sentences)]
    groups = _show_groups(found).reindex(cancers.index)
    if mix := _compare_shares(MELANOMA, summary.attribute, groups, cancers["diagnosis"] == MELANOMA):
        lines.append(
            f"The mix of cancers differs by {summary.attribute}, which can make or hide a gap in misses. "
            f"Melanomas are {_describe_shares(mix)}."
        )
    return lines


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
    diagnoses = found.find_diagnoses()
    diagnosed = used.assign(diagnosis="" if diagnoses is None else diagnoses[used.index]).query(
        "diagnosis != ''"
    )
    summary = Summary(
        **dict(description),
        usable_rows=len(used),
        table=count_cells(known),
        usable=count_cells(used),
        splits={name: count_cells(rows) for name in SPLITS if len(rows := used[used["split"] == name])},
        diagnoses=_count_diagnoses(diagnosed),
        test_diagnoses=_count_diagnoses(diagnosed[diagnosed["split"] == "test"]),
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
        *_describe_losses(summary, found),
        *_describe_copies(summary),
        *_describe_pairs(summary),
        *_describe_cells(summary, found),
        *_describe_diagnoses(summary, found, diagnosed),
        *_describe_associations(summary),
    ]
    return summary


def _count_diagnoses(rows: pd.DataFrame) -> CellCounts:
    cells = count_cells(rows.assign(label=rows["diagnosis"]))
    return {name: cells[name] for name in sort_diagnoses(cells)}


def _count_listed_pairs(found: Survey) -> ListedPairs | None:
    if found.source.duplicates is None:
        return None
    rows, listed = found.rows.set_index("id"), found.splitting.pairs or read_duplicate_pairs(found.source)
    rows["band"] = _merge(rows["group"]) if _can_merge(found) else None
    pairs = {(min(a, b), max(a, b)) for a, b in listed if a != b and a in rows.index and b in rows.index}
    a, b = (rows.loc[[pair[end] for pair in pairs]].reset_index() for end in (0, 1))

    def differ(column: str) -> pd.Series:
        return a[column].notna() & b[column].notna() & (a[column] != b[column])

    return ListedPairs(
        pairs=len(pairs),
        images=len({*a["id"], *b["id"]}),
        labels_differ=differ("label").sum(),
        diagnoses_differ=differ("finer_condition" if "finer_condition" in rows else "condition").sum(),
        groups_differ=differ("group").sum(),
        bands_differ=differ("band").sum() if _can_merge(found) else None,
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
    check_output(path, PAIRS_MARK, inputs=[*datas, options.split, options.images])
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
