"""A dataset made ready for training or scoring: read, split, checked and cached."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairdisco_hub.data.protocols import rows_digest
from fairdisco_hub.data.sources.opening import Data, open_source
from fairdisco_hub.data.survey import Survey, in_order, survey
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import slug
from fairdisco_hub.images.cache import ImageCache, Scaler
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.settings import SPLITS, DataOptions

log = logging.getLogger(__name__)


@dataclass
class Prepared:
    rows: pd.DataFrame
    """The rows in use, sorted by id: id, label, group (None if unknown), split, content, condition (the finer
    diagnosis, or else the label), and patient and source where known. A patient may be a lesion or a case.
    Of several datasets: each one's rows in turn, with `dataset`."""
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
    def attribute(self) -> str:
        """What the groups are called."""
        return self.info.attribute

    @property
    def slug(self) -> str:
        """Its name as that of a folder."""
        return slug(self.info.name)

    def read(self, positions: Sequence[int] | np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """uint8 [n, H, W, 3] of the rows at `positions`, as the scaler made them."""
        return self.cache.read(self._contents[np.asarray(positions, dtype=int)].tolist(), out)


def prepare(
    data: Data, options: DataOptions, scaler: Scaler | None = None, *, stored_split: pd.Series | None = None
) -> Prepared:
    """Whatever is wrong with the data is raised here, before any training.

    `stored_split` is an earlier run's split by id. Exactly its rows are then used, in its splits.
    """
    cache = ImageCache(scaler)
    found = survey(open_source(data, options), options, cache, stored_split)
    if problems := obstacles(found):
        raise FairDiscoError("\n".join(problems))
    prepared = prepared_from(found, cache)
    report(found, prepared.info)
    return prepared


def prepared_from(found: Survey, cache: ImageCache) -> Prepared:
    used = found.used.sort_values("id")
    table, used = found.source.table.loc[used.index].reset_index(drop=True), used.reset_index(drop=True)
    if "diagnosis" in used:
        used["condition"] = used["diagnosis"].mask(used["diagnosis"] == "", used["condition"])
    columns = ("id", "label", "group", "split", "content", "condition", "patient", "source")
    rows = used[[name for name in columns if name in used]].astype(str)
    rows["group"] = used["group"].astype(object).where(used["group"].notna(), None)
    info, paths = _info(found, rows), [str(path) for path in used["path"]]
    return Prepared(rows, info.classes, info.groups, info, found.source.taxonomy, paths, cache, table, found)


def obstacles(found: Survey, *, may_have_one_class: bool = False) -> list[str]:
    """The reasons why no run can start on this data."""
    used, options, problems = found.used, found.options, []
    if (unreadable := found.unreadable()) and not options.skip_unreadable:
        listed = "".join(f"\n  {name}: {fault}" for name, fault in unreadable.items())
        problems.append(
            f"Unreadable images ({len(unreadable):,}):{listed}\n"
            "Replace them, or count them and go on with --skip-unreadable."
        )
    if used.empty and not found.lost.empty:
        return [*problems, f"No row has a usable image. {found.advice_on_missing()}".strip()]
    needed = {"all": ["test"], "paper": ["train", "test"]}.get(options.protocol.split("-")[0], list(SPLITS))
    sizes = used["split"].value_counts()
    classes = in_order(used["label"][used["split"] == "train"])
    if empty := [split for split in needed if split not in sizes]:
        left_out = found.rows["split"][~found.rows["split"].isin(SPLITS)].value_counts()
        largest = used["unit"].value_counts().max() if len(used) else 0
        joined = (
            f"; joined as one patient or photograph: {largest:,}" if largest > max(1, len(used) / 5) else ""
        )
        problems.append(
            f"The {' and '.join(empty)} split{'s are' if len(empty) > 1 else ' is'} empty under "
            f"{options.protocol}. {len(used):,} of {len(found.rows):,} rows are in use"
            + "".join(f"; {reason}: {count:,}" for reason, count in left_out.items())
            + joined
            + ". Add images or patients, change --protocol or --split, or only test with --protocol all."
        )
    # An external test set of one class can still be scored.
    elif options.protocol != "all" and len(classes) < 2 and not may_have_one_class:
        problems.append(
            f"The training rows have only the class {listing(classes)}, and two are needed. "
            "Check --label-column, and that the other classes' images are there."
        )
    return problems


def _info(found: Survey, rows: pd.DataFrame) -> DataInfo:
    about, options, has_folds = found.source.about, found.options, found.splitting.has_folds
    test = rows[rows["split"] == "test"]
    pool_digest = rows_digest(*(rows[name].tolist() for name in ("id", "label", "group")))
    everything = json.dumps([pool_digest, rows["split"].tolist(), rows["content"].tolist()])
    return DataInfo(
        name=about.name,
        licence=about.licence,
        credit=about.credit,
        url=about.url,
        public=about.public,
        synthetic=about.synthetic,
        partial=found.partial,
        protocol=options.protocol,
        fold=options.fold if has_folds else None,
        split=found.splitting.name,
        classes=found.classes,
        class_map=found.class_map,
        groups=in_order(rows["group"]),
        scale=found.source.scale,
        attribute=found.source.attribute,
        group_names=found.source.group_names,
        sizes={split: int((rows["split"] == split).sum()) for split in SPLITS},
        table_rows=len(found.rows),
        left_out=found.left_out(),
        unknown_groups_kept=int(rows["group"].isna().sum()),
        notes=found.notes(),
        crossings=found.describe_crossings(),
        digest=hashlib.sha256(everything.encode()).hexdigest(),
        test_digest=rows_digest(*(test[name].tolist() for name in ("id", "label", "group"))),
        pool_digest=pool_digest if has_folds else None,
        pictures_digest=None if about.public else digest_pictures(test),
        pool_pictures_digest=digest_pictures(rows) if has_folds and not about.public else None,
    )


def digest_pictures(rows: pd.DataFrame) -> str:
    """Digest which file each id stands for, whatever the order of the rows."""
    return hashlib.sha256(
        json.dumps(sorted(zip(rows["id"], rows["content"], strict=True))).encode()
    ).hexdigest()


def report(found: Survey, info: DataInfo, heading: str = "") -> None:
    sizes = ", ".join(f"{count:,} {split}" for split, count in info.sizes.items())
    log.info("%s, %s: %s.", info.name, info.protocol, sizes)
    if found.source.read_as:
        log.info("%s%s", heading, found.source.read_as)
    if copies := found.copies():
        log.info(
            "%sPhotographs with copies: %s, in %s files.",
            heading,
            f"{len(copies):,}",
            f"{sum(map(len, copies)):,}",
        )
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
    for name, fault in found.unreadable().items():
        log.warning("Skipped %s: %s", name, fault)
    for note in filter(None, [found.advice_on_missing(), *info.notes]):
        log.warning("%s%s", heading, note)
