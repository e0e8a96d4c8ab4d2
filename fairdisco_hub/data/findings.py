"""What a reader should know first about a dataset, in sentences."""

import pandas as pd
from scipy.stats import chi2_contingency

from fairdisco_hub import limits
from fairdisco_hub.auditing.findings import SMALL_CELL
from fairdisco_hub.data.protocols import REACHES_TEST, REACHES_VALIDATION
from fairdisco_hub.data.splitting import NAMED_SPLITS
from fairdisco_hub.data.survey import Survey
from fairdisco_hub.errors import listing
from fairdisco_hub.records.data import UNKNOWN_GROUP
from fairdisco_hub.records.data_options import SPLITS
from fairdisco_hub.records.data_summary import Lopsided, Share, Summary
from fairdisco_hub.tables import shown_group

# A loss is lopsided if it is both plain beyond chance and large, among values with enough rows to tell.
_MOST_P, _LEAST_SPREAD, _LEAST_ROWS = 0.01, 0.1, 10
_STRONG_ASSOCIATION = 0.2


def lopsided_losses(found: Survey) -> list[Lopsided]:
    """Where rows without an image, or without a group, fall on some classes or groups more than on others."""
    source, rows = found.source, found.rows
    groups = rows["group"].dropna().map(lambda group: shown_group(group, source.scale, source.group_names))
    values = {"class": rows["label"], source.attribute: groups.reindex(rows.index)}
    for name, column in {"source": "source", "kind of photograph": "kind"}.items():
        if column in rows and rows[column].nunique() <= limits.GROUPS:
            values[name] = rows[column].mask(rows[column] == "")
    called_for = found.used.index.union(found.lost.index)
    no_image = ~rows["split"][called_for].isin(SPLITS)
    losses = [_lopsided("image", by, cells[called_for], no_image) for by, cells in values.items()]
    if rows["group"].isna().any():
        losses.append(_lopsided("group", "class", rows["label"], rows["group"].isna()))
    return [loss for loss in losses if loss]


def _lopsided(lacking: str, by: str, values: pd.Series, lost: pd.Series) -> Lopsided | None:
    counts = lost.groupby(values).agg(["sum", "size"]).query(f"size >= {_LEAST_ROWS}")
    shares = counts["sum"] / counts["size"]
    if len(counts) < 2 or shares.max() - shares.min() < _LEAST_SPREAD:
        return None
    if chi2_contingency([counts["sum"], counts["size"] - counts["sum"]]).pvalue > _MOST_P:
        return None
    # Of equal shares, the value with most rows is named.
    ordered = counts.assign(share=shares).sort_values("size", ascending=False, kind="stable")
    most, least = (
        Share(value=value, lacking=counts["sum"][value], rows=counts["size"][value])
        for value in (ordered["share"].idxmax(), ordered["share"].idxmin())
    )
    return Lopsided(lacking=lacking, by=by, most=most, least=least)


def findings(summary: Summary) -> list[str]:
    return [
        *_on_leaks(summary),
        *_on_losses(summary),
        *_on_copies(summary),
        *_on_pairs(summary),
        *_on_cells(summary),
        *_on_associations(summary),
    ]


def _count_left_out(summary: Summary, reason: str) -> int:
    return sum(sum(cells.values()) for cells in summary.left_out.get(reason, {}).values())


def _on_leaks(summary: Summary) -> list[str]:
    return [
        f"Rows that share a patient or a photograph with a {side} row are left out ({count:,})."
        for side, reason in (("test", REACHES_TEST), ("validation", REACHES_VALIDATION))
        if (count := _count_left_out(summary, reason))
    ]


def _on_copies(summary: Summary) -> list[str]:
    if not summary.copies:
        return []
    return [
        f"Photographs with identical, re-saved or resized copies: {len(summary.copies):,}, in "
        f"{sum(map(len, summary.copies)):,} files, such as {listing(summary.copies[0], 3)}."
    ]


def _on_losses(summary: Summary) -> list[str]:
    def span(loss: Lopsided) -> str:
        most, least = (
            f"{share.lacking / share.rows:.0%} of {share.value} ({share.lacking:,} of {share.rows:,})"
            for share in (loss.most, loss.least)
        )
        return f"{most} against {least}"

    lines = []
    if images := [f"by {loss.by}, {span(loss)}" for loss in summary.lopsided if loss.lacking == "image"]:
        lines.append(
            f"Missing photographs are lopsided, so those here are no random sample. "
            f"Missing {'; '.join(images)}."
        )
    uneven = "".join(f", unevenly: {span(loss)}" for loss in summary.lopsided if loss.lacking == "group")
    if untyped := _count_left_out(summary, UNKNOWN_GROUP):
        cannot_keep = "out-domain" in summary.protocol or summary.split in NAMED_SPLITS
        remedy = "" if cannot_keep else " --keep-unknown-groups keeps them."
        lines.append(f"Rows with no {summary.attribute} are left out ({untyped:,}){uneven}.{remedy}")
    elif uneven:
        lines.append(
            f"Some rows have no {summary.attribute}{uneven}. The figures by group therefore cover another "
            "mix of classes than the overall ones."
        )
    return lines


def _on_pairs(summary: Summary) -> list[str]:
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


def _on_cells(summary: Summary) -> list[str]:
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


def _on_associations(summary: Summary) -> list[str]:
    strong = [
        f"{' and '.join(pair.between).replace('group', summary.attribute)} ({pair.cramers_v:.2f})"
        for pair in summary.associations
        if (pair.cramers_v or 0) >= _STRONG_ASSOCIATION
    ]
    lead = "These go together, so a model can learn one in place of the other (Cramér's V)"
    return [f"{lead}: {'; '.join(strong)}."] if strong else []
