"""What a model may have seen of the rows that it is scored on, in training or in pretraining."""

from fairdisco_hub.data.hashes import find_trained_on
from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.errors import listing
from fairdisco_hub.models.backbone_cards import may_include
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.data_options import SPLITS
from fairdisco_hub.records.origin import Origin
from fairdisco_hub.records.result import Overlap
from fairdisco_hub.scoring.checkpoints import Checkpoint


def training_data(checkpoint: Checkpoint) -> list[str]:
    """The names of the datasets that these weights and their ancestors were trained on."""
    own = [data.name for data in own_data(checkpoint)]
    return list(dict.fromkeys([*(data.name for data in checkpoint.lineage.data), *own]))


def own_data(checkpoint: Checkpoint) -> list[DataInfo]:
    """What the model's own record says of each of its datasets."""
    record = checkpoint.record
    return [] if record is None else [part.data for part in record.datasets] or [record.data]


def origin_of(checkpoint: Checkpoint, prepared: Prepared, overlap: Overlap | None) -> Origin | None:
    if checkpoint.record is None:
        return None
    datasets, own = training_data(checkpoint), own_data(checkpoint)[0]
    return Origin(
        name=checkpoint.record.name,
        datasets=datasets,
        protocol=own.protocol,
        fold=own.fold,
        external=_is_external(checkpoint, prepared, overlap),
    )


def _is_external(checkpoint: Checkpoint, prepared: Prepared, overlap: Overlap | None) -> bool:
    """Two clinics' tables may have one name, so private data is known by its pictures where it can be."""
    hashes, data = checkpoint.hashes, prepared.info
    if overlap and (overlap.images or overlap.left_out):
        return False
    if hashes and any(find_trained_on(hashes, prepared, split).any() for split in SPLITS if split != "test"):
        return False
    by_pictures = bool(hashes) and checkpoint.lineage.fully_hashed and not data.public
    return by_pictures or data.name not in training_data(checkpoint)


def exposure_notes(checkpoint: Checkpoint, data: DataInfo) -> list[str]:
    """Why the model may have seen more of the data than its hashes show."""
    notes = []
    if named := may_include(checkpoint.pretraining_data, data.name):
        source = "Its backbone's card" if checkpoint.info.library == "fairdisco" else "Its card"
        notes.append(
            f"{source} says that it was trained on {listing(named)}, so its pretraining may have included "
            f"{data.name}, and the figures may be optimistic."
        )
    if checkpoint.hashes and checkpoint.lineage.stages and not checkpoint.lineage.fully_hashed:
        notes.append(
            "An ancestor's training images are not listed, so the overlap may be larger than counted."
        )
    return notes
