"""A dataset made ready for training or scoring: read, split, checked and cached."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.data.protocols import digest_rows
from fairdisco_hub.data.sources.opening import Data, open_source
from fairdisco_hub.data.survey import Survey, sort_names, survey
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import slug
from fairdisco_hub.images.cache import ImageCache, Scaler
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.settings import SPLITS, DataOptions

log = logging.getLogger(__name__)


@dataclass
class Prepared:
    rows: pd.DataFrame
    """The rows in use, sorted by id: id, label, group (None if unknown), split, content and condition (the
    finest label). Where the data has them: diagnosis (a shared kind, or its own name), patient (which may be
    a lesion or a case) and source, each '' if unknown. Of several datasets: each in turn, with `dataset`."""
    classes: list[str]
    groups: list[str]
    info: DataInfo
    taxonomy: dict[str, list[str]]
    """Each finer label's coarser labels, finest first."""
    paths: list[str]
    cache: ImageCache
    table: pd.DataFrame
    """Every column of the dataset's table as text, row for row with `rows`."""
    survey: Survey | None
    """What it was made from; None for several datasets together."""
    parts: list["Prepared"] = field(default_factory=list)
    """Of several datasets, each one's own, in the shared classes."""
    positions: np.ndarray | None = None
    """Of such a part, where its rows are in the whole."""

    def __post_init__(self) -> None:
        self._contents = self.rows["content"].to_numpy(dtype=object)

    @property
    def slug(self) -> str:
        """This is its name, fit for a folder."""
        return slug(self.info.name)

    def read(self, positions: Sequence[int] | np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Read uint8 [n, H, W, 3] of the rows at `positions`, as the scaler made them."""
        return self.cache.read(self._contents[np.asarray(positions, dtype=int)].tolist(), out)


def prepare(
    data: Data, options: DataOptions, scaler: Scaler | None = None, *, stored_split: pd.Series | None = None
) -> Prepared:
    """Read, split and cache a dataset. Whatever is wrong with it is raised here, before any training.

    `stored_split` is an earlier run's split by id. Exactly its rows are then used, in its splits.
    """
    cache = ImageCache(scaler)
    found = survey(open_source(data, options), options, cache, stored_split)
    if problems := list_obstacles(found):
        raise FairDiscoError("\n".join(problems))
    prepared = build_prepared(found, cache)
    log_dataset(found, prepared.info)
    return prepared


def build_prepared(found: Survey, cache: ImageCache) -> Prepared:
    used = found.used.sort_values("id").drop(columns="diagnosis", errors="ignore")
    if (diagnoses := found.find_diagnoses()) is not None:
        used["diagnosis"] = diagnoses[used.index]
    table, used = found.source.table.loc[used.index].reset_index(drop=True), used.reset_index(drop=True)
    if "finer_condition" in used:
        used["condition"] = used["finer_condition"].mask(used["finer_condition"] == "", used["condition"])
    columns = ("id", "label", "group", "split", "content", "condition", "diagnosis", "patient", "source")
    rows = used[[name for name in columns if name in used]].astype(str)
    rows["group"] = used["group"].astype(object).where(used["group"].notna(), None)
    info, paths = _build_info(found, rows), [str(path) for path in used["path"]]
    return Prepared(rows, info.classes, info.groups, info, found.source.taxonomy, paths, cache, table, found)


def list_obstacles(found: Survey, *, may_have_one_class: bool = False) -> list[str]:
    """List the reasons why no run can start on this data."""
    used, options, problems = found.used, found.options, []
    if (unreadable := found.list_unreadable()) and not options.skip_unreadable:
        listed = "".join(f"\n  {name}: {fault}" for name, fault in unreadable.items())
        problems.append(
            f"Unreadable images ({len(unreadable):,}):{listed}\n"
            "Replace them, or count them and go on with --skip-unreadable."
        )
    if used.empty and not found.lost.empty:
        return [*problems, f"No row has a usable image. {found.advise_on_missing()}".strip()]
    needed = {"all": ["test"], "paper": ["train", "test"]}.get(options.protocol.split("-")[0], list(SPLITS))
    sizes = used["split"].value_counts()
    classes = sort_names(used["label"][used["split"] == "train"])
    if empty := [split for split in needed if split not in sizes]:
        left_out = found.rows["split"][~found.rows["split"].isin(SPLITS)].value_counts()
        counts = [f"{len(used):,} of {len(found.rows):,} rows are in use"]
        counts += [f"{reason}: {count:,}" for reason, count in left_out.items()]
        if len(used) and (largest := used["unit"].value_counts().max()) > max(1, len(used) / 5):
            counts.append(f"joined as one patient or photograph: {largest:,}")
        problems.append(
            f"The {' and '.join(empty)} split{'s are' if len(empty) > 1 else ' is'} empty under "
            f"{options.protocol}. {'; '.join(counts)}. "
            "Add images or patients, change --protocol or --split, or only test with --protocol all."
        )
    # An external test set of one class can still be scored.
    elif options.protocol != "all" and len(classes) < 2 and not may_have_one_class:
        problems.append(
            f"The training rows have only the class {listing(classes)}, and two are needed. "
            "Check --label-column, and that the other classes' images are there."
        )
    return problems


def _build_info(found: Survey, rows: pd.DataFrame) -> DataInfo:
    about = found.source.about
    everything = json.dumps([_digest(rows), rows["split"].tolist(), rows["content"].tolist()])
    return DataInfo(
        **dict(found.describe()),
        **measure_rows(rows, public=about.public, has_folds=found.splitting.has_folds),
        licence=about.licence,
        url=about.url,
        hub=about.hub,
        crossings=found.describe_crossings(),
        digest=hashlib.sha256(everything.encode()).hexdigest(),
    )


def measure_rows(rows: pd.DataFrame, *, public: bool, has_folds: bool) -> dict[str, Any]:
    """Give the fields of `DataInfo` that count the rows in use and name their test set."""
    test = rows[rows["split"] == "test"]
    return {
        "public": public,
        "sizes": {split: int((rows["split"] == split).sum()) for split in SPLITS},
        "unknown_groups_kept": int(rows["group"].isna().sum()),
        "test_digest": _digest(test),
        "pool_digest": _digest(rows) if has_folds else None,
        "pictures_digest": None if public else digest_pictures(test),
        "pool_pictures_digest": digest_pictures(rows) if has_folds and not public else None,
    }


def _digest(rows: pd.DataFrame) -> str:
    return digest_rows(rows["id"].tolist(), rows["label"].tolist(), rows["group"].tolist())


def digest_pictures(rows: pd.DataFrame) -> str:
    """Digest which file each id stands for, whatever the order of the rows."""
    pictures = sorted(zip(rows["id"], rows["content"], strict=True))
    return hashlib.sha256(json.dumps(pictures).encode()).hexdigest()


def log_dataset(found: Survey, info: DataInfo, heading: str = "") -> None:
    sizes = ", ".join(f"{count:,} {split}" for split, count in info.sizes.items())
    log.info("%s, %s: %s.", info.name, info.protocol, sizes)
    if found.source.read_as:
        log.info("%s%s", heading, found.source.read_as)
    if copies := found.list_copies():
        count = f"{len(copies):,}, in {sum(map(len, copies)):,} files"
        log.info("%sPhotographs with copies: %s.", heading, count)
    for reason, cells in info.left_out.items():
        by_class = {label: sum(groups.values()) for label, groups in cells.items()}
        by_group = pd.DataFrame(cells).sum(axis="columns").sort_index()
        log.info(
            "Left out, %s: %s of the rows. By class: %s. By group: %s.",
            reason,
            f"{sum(by_class.values()):,}",
            listing((f"{label} ({count:,})" for label, count in by_class.items()), 9),
            listing(f"{group} ({count:,.0f})" for group, count in by_group.items()),
        )
    for name, fault in found.list_unreadable().items():
        log.warning("Skipped %s: %s", name, fault)
    for note in filter(None, [found.advise_on_missing(), *info.notes]):
        log.warning("%s%s", heading, note)
