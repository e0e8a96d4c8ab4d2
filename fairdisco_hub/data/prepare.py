"""A dataset made ready for training or scoring: read, split, checked and cached."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairdisco_hub.data.protocols import rows_digest
from fairdisco_hub.data.sources import Data, open_source
from fairdisco_hub.data.survey import Survey, in_order, survey
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.cache import ImageCache, Scaler
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.data_options import SPLITS, DataOptions

log = logging.getLogger(__name__)


@dataclass
class Prepared:
    rows: pd.DataFrame
    """The rows in use, sorted by id: id, label, group, split, content, and patient and source where known."""
    classes: list[str]
    groups: list[str]
    info: DataInfo
    taxonomy: dict[str, list[str]]
    """Each finer label's coarser labels, finest first."""
    paths: list[str]
    cache: ImageCache

    def __post_init__(self) -> None:
        self._contents = self.rows["content"].to_numpy(dtype=object)

    @property
    def attribute(self) -> str:
        """What the groups are called."""
        return self.info.attribute

    def read(self, positions: Sequence[int] | np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """uint8 [n, H, W, 3] of the rows at `positions`, as the scaler made them."""
        return self.cache.read(self._contents[np.asarray(positions, dtype=int)].tolist(), out)


def prepare(data: Data, options: DataOptions, scaler: Scaler | None = None) -> Prepared:
    """Whatever is wrong with the data is raised here, before any training."""
    cache = ImageCache(scaler)
    found = survey(open_source(data, options), options, cache)
    if problems := obstacles(found, options):
        raise FairDiscoError("\n".join(problems))
    rows = found.used.sort_values("id", ignore_index=True)
    info = _info(found, rows, options)
    _report(found, info)
    columns = [
        name for name in ("id", "label", "group", "split", "content", "patient", "source") if name in rows
    ]
    paths = [str(path) for path in rows["path"]]
    text = (
        rows[columns]
        .astype(str)
        .assign(group=rows["group"].astype(object).where(rows["group"].notna(), None))
    )
    return Prepared(text, info.classes, info.groups, info, found.source.taxonomy, paths, cache)


def obstacles(found: Survey, options: DataOptions) -> list[str]:
    """The reasons why no run can start on this data."""
    used, problems = found.used, []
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
    if empty := [split for split in needed if split not in sizes]:
        left_out = found.rows["split"][~found.rows["split"].isin(SPLITS)].value_counts()
        problems.append(
            f"The {' and '.join(empty)} split{'s are' if len(empty) > 1 else ' is'} empty under "
            f"{options.protocol}. {len(used):,} of {len(found.rows):,} rows are in use"
            + "".join(f"; {reason}: {count:,}" for reason, count in left_out.items())
            + ". Add images or patients, change --protocol or --split, or only test with --protocol all."
        )
    # An external test set of one class can still be scored.
    elif options.protocol != "all" and len(classes := in_order(used["label"][used["split"] == "train"])) < 2:
        problems.append(
            f"The training rows have only the class {listing(classes)}, and two are needed. "
            "Check --label-column, and that the other classes' images are there."
        )
    return problems


def _info(found: Survey, rows: pd.DataFrame, options: DataOptions) -> DataInfo:
    about, has_folds = found.source.about, found.splitting.has_folds
    test = rows[rows["split"] == "test"]
    pool_digest = rows_digest(*(rows[name].tolist() for name in ("id", "label", "group")))
    everything = json.dumps([pool_digest, rows["split"].tolist(), rows["content"].tolist()])
    return DataInfo(
        name=about.name,
        licence=about.licence,
        credit=about.credit,
        public=about.public,
        synthetic=about.synthetic,
        partial=found.partial,
        protocol=options.protocol,
        fold=options.fold if has_folds else None,
        split=found.splitting.name,
        classes=in_order(rows["label"]),
        groups=in_order(rows["group"]),
        sizes={split: int((rows["split"] == split).sum()) for split in SPLITS},
        table_rows=len(found.rows),
        left_out=found.left_out(),
        unknown_groups_kept=int(rows["group"].isna().sum()),
        notes=found.notes(),
        digest=hashlib.sha256(everything.encode()).hexdigest(),
        test_digest=rows_digest(*(test[name].tolist() for name in ("id", "label", "group"))),
        pool_digest=pool_digest if has_folds else None,
    )


def _report(found: Survey, info: DataInfo) -> None:
    sizes = ", ".join(f"{count:,} {split}" for split, count in info.sizes.items())
    log.info("%s, %s: %s.", info.name, info.protocol, sizes)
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
        log.warning("%s", note)
