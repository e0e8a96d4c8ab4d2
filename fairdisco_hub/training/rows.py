"""The rows of a run: those that it has stored, or else a fresh split less what its parent has seen."""

import logging
from typing import Any

from fairdisco_hub.data.hashes import find_trained_on
from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.data.several import leave_out, prepare_several
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.model_folder import HASHES
from fairdisco_hub.records.data import TRAINED_ON
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training.folder import EarlierRun

log = logging.getLogger(__name__)


def prepare_rows(
    sources: list[Any], settings: Settings, parent: FairDisCo | None, earlier: EarlierRun | None
) -> Prepared:
    framing = Framing(settings.image_size)
    if earlier and earlier.split is not None:
        return prepare_several(sources, settings, framing, stored_split=earlier.split)
    prepared = prepare_several(sources, settings, framing)
    if parent is None or HASHES not in parent.attachments:
        return prepared
    seen = find_trained_on(parent.attachments[HASHES], prepared)
    if not seen.any():
        return prepared
    unseen = prepared.rows[(prepared.rows["split"] == "test") & ~seen]
    for part in prepared.parts or [prepared]:
        if unseen.empty or (prepared.parts and part.info.name not in set(unseen["dataset"])):
            raise FairDiscoError(
                f"{settings.init_from} was trained on every test photograph of {part.info.name}, so nothing "
                "is left to test on. Give the --fold and --split that it was trained with, or other --data."
            )
    log.warning(
        "%s was trained on %s of the %s test photographs, which are left out.",
        *(settings.init_from, f"{seen.sum():,}", f"{prepared.info.sizes['test']:,}"),
    )
    return leave_out(prepared, seen, TRAINED_ON)
