"""A new model that starts from another's weights, and keeps its lineage."""

import logging
from collections.abc import Sequence

import torch
from torch import nn

from fairdisco_hub.errors import listing
from fairdisco_hub.models.backbones import classifiers, stored_backbone, without_classifier
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.model_folder import HASHES
from fairdisco_hub.models.provenance import up_to
from fairdisco_hub.records.model import Head

log = logging.getLogger(__name__)


def derive(
    parent: FairDisCo,
    *,
    label_names: Sequence[str],
    group_names: Sequence[str],
    method: str,
    heads: Sequence[Head],
    neck_width: int,
) -> FairDisCo:
    """A model in fp32 on the CPU, with the parent's backbone, preprocessing and all its weights that fit.

    Classes and groups are matched by name. The heads read z, so a new `neck_width` starts them all afresh.
    """
    spec = parent.spec
    child = FairDisCo(
        stored_backbone(spec),
        label_names=label_names,
        group_names=group_names,
        image_size=spec.image_size,
        method=method,
        heads=heads,
        neck_width=neck_width,
        **spec.model_args,  # type: ignore[arg-type]
    )
    inherited = spec.model_dump(include={"pretrained_from", "backbone_licence", "pretraining_data"})
    lineage = up_to(spec.lineage, parent.weights_digest())
    child.spec = child.spec.model_copy(update=inherited | {"lineage": lineage})
    if HASHES in parent.attachments:
        child.attachments[HASHES] = parent.attachments[HASHES]

    child.net.load_state_dict(without_classifier(parent.net), strict=False)
    if neck_width != spec.neck_width:
        log.warning(
            "The parent has neck_width %d and this model has %d, so only the backbone is taken over.",
            *(spec.neck_width, neck_width),
        )
        return child
    for name in ("neck", "projection", "group", "group_input"):
        if name not in parent.heads or name not in child.heads:
            continue
        if name.startswith("group"):
            _copy_rows(parent.heads[name], child.heads[name], parent.group_names, child.group_names)
        else:
            child.heads[name].load_state_dict(parent.heads[name].state_dict())
    for old, new in zip(classifiers(parent), classifiers(child), strict=False):
        _copy_rows(old, new, parent.label_names, child.label_names)
    if fresh := [name for name in child.label_names if _position(name, parent.label_names) is None]:
        log.info("The parent has no class %s, so the classifier starts afresh there.", listing(fresh))
    return child


def _position(name: str, names: list[str]) -> int | None:
    """`Malignant` is `malignant`, unless both are there."""
    alike = (at for at, other in enumerate(names) if other.casefold() == name.casefold())
    return names.index(name) if name in names else next(alike, None)


@torch.no_grad()
def _copy_rows(old: nn.Module, new: nn.Module, old_names: list[str], new_names: list[str]) -> None:
    """Copy the row of each name that both have. LeViT's classifier also holds a norm, which has no rows."""
    for source, target in zip(old.modules(), new.modules(), strict=False):
        if not isinstance(source, nn.Linear | nn.Conv2d | nn.Embedding):
            if not list(source.children()) and type(source) is type(target):
                target.load_state_dict(source.state_dict())
            continue
        for theirs, ours in zip(source.parameters(), target.parameters(), strict=True):
            for row, name in enumerate(new_names):
                if (at := _position(name, old_names)) is not None:
                    ours[row] = theirs[at]
