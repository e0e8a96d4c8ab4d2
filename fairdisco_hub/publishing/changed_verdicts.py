"""How often an exported file gives another verdict than its model, by band, on validation photographs."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.models.answering.predictor import Predictor, encode_groups
from fairdisco_hub.models.answering.verdicts import FLAGGED, Answer
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.features import feed_batches
from fairdisco_hub.scoring.checkpoint import load_checkpoint
from fairdisco_hub.scoring.labels import Rule
from fairdisco_hub.scoring.own_split import ModelData
from fairdisco_hub.tables.groups import Banding, sort_groups

log = logging.getLogger(__name__)

MOST_CHANGED = 0.05
"""The share of any band's verdicts."""
_BATCH = 32


@dataclass(frozen=True)
class ChangedVerdicts:
    """Of one band's photographs in one dataset, how many get another verdict from an exported file."""

    dataset: str
    band: str
    photographs: int
    changed: int
    no_longer_flagged: int
    """Of those that changed, how many the model itself flags."""


def prepare_datasets(model: FairDisCo | Path, datasets: list[ModelData]) -> list[Prepared]:
    """Split each dataset, the model's own as its run did. Only a folder has its run's list of splits."""
    if isinstance(model, FairDisCo):
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            return prepare_datasets(Path(folder), datasets)
    checkpoint = load_checkpoint(model)
    return [dataset.prepare_for(checkpoint, Rule())[0] for dataset in datasets]


def count_changed_verdicts(
    model: Predictor, exported: Predictor, prepared: Prepared
) -> list[ChangedVerdicts]:
    """Count on the validation rows. A protocol that has none gives its test rows, since nothing is tuned."""
    info, rows = prepared.info, prepared.rows
    split = "validation" if info.sizes["validation"] else "test"
    positions = np.flatnonzero(rows["split"] == split)
    log.info("Comparing the verdicts on %s %s photographs of %s.", f"{len(positions):,}", split, info.name)
    groups, pairs = rows["group"].to_numpy(), []
    assess_before, assess_after = model._assessing("fp32"), exported._assessing("fp32")
    for batch, squares in feed_batches("Verdicts", positions, _BATCH, prepared.read):
        codes = encode_groups(model, list(groups[batch]), len(batch))
        for before, after in zip(assess_before(squares, codes), assess_after(squares, codes), strict=True):
            pairs.append((_get_verdict(before), _get_verdict(after)))
    own, other = np.array(pairs).T
    banding = Banding(info.scale or "categories", info.attribute, {})
    bands = np.array(["" if pd.isna(group) else banding.band_of(group) for group in groups[positions]])
    names = {band: banding.short(band) for band in sort_groups(set(bands.tolist()) - {""})}
    if "" in bands:
        names[""] = f"unknown {info.attribute}" if names else "all"
    changes = (np.ones(len(own), bool), own != other, (own != other) & (own == FLAGGED))
    return [
        ChangedVerdicts(info.name, name, *(int(marks[bands == band].sum()) for marks in changes))
        for band, name in names.items()
    ]


def _get_verdict(answer: Answer) -> str:
    """A model whose classes do not say what to flag has only its most probable class."""
    return str(answer["verdict"] or answer["label"])


def refuse_too_many(counts: list[ChangedVerdicts], precision: str) -> None:
    if worst := [count for count in counts if count.changed / count.photographs > MOST_CHANGED]:
        found = (f"{one.changed:,} of {one.photographs:,} for {one.band} in {one.dataset}" for one in worst)
        raise FairDiscoError(
            f"In {precision}, over {MOST_CHANGED:.0%} of a band's verdicts change ({listing(found)}), so "
            f"nothing was written. Give --precision {'fp16' if precision == 'int8' else 'fp32'}."
        )
