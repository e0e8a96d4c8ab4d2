"""The network that a run starts with: a fresh one, or one made from a parent's weights."""

import logging
from typing import Any

import torch
from torch import nn

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError, is_out_of_memory, listing
from fairdisco_hub.methods import method_class
from fairdisco_hub.models.backbones.building import (
    describe_stored_backbone,
    find_classifiers,
    without_classifier,
)
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.lineage import extend_lineage
from fairdisco_hub.models.network import evaluating
from fairdisco_hub.records.model import SKIN_TYPES
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training.encoders import EndToEnd, choose_encoder, require_linear_classifier
from fairdisco_hub.training.kinds import choose_kinds

log = logging.getLogger(__name__)

_NECK = ("neck_width", "neck_activation", "standardise")


def derive(parent: FairDisCo, **layout: Any) -> FairDisCo:
    """Make a model in fp32 on the CPU, with the parent's backbone, preprocessing and weights that fit.

    `layout` has the arguments of `FairDisCo` that name the classes and groups, the method and the heads.
    Classes and groups are matched by name. The heads read z, so another neck starts them all afresh.
    """
    spec = parent.spec
    arguments: dict[str, Any] = spec.model_args
    child = FairDisCo(describe_stored_backbone(spec), image_size=spec.image_size, **layout, **arguments)
    inherited = spec.model_dump(include={"pretrained_from", "backbone_licence", "pretraining_data"})
    lineage = extend_lineage(spec.lineage, parent.weights_digest())
    child.spec = child.spec.model_copy(update=inherited | {"lineage": lineage})
    child.attachments.training_hashes = parent.attachments.training_hashes

    child.net.load_state_dict(without_classifier(parent.net), strict=False)
    for name in _NECK:
        if (theirs := getattr(spec, name)) != (ours := getattr(child.spec, name)):
            message = "The parent has %s %s and this model has %s, so only the backbone is taken over."
            log.warning(message, name, theirs, ours)
            return child
    for name in ("standardiser", "neck", "projection", "group", "group_input"):
        if name not in parent.heads or name not in child.heads:
            continue
        if name.startswith("group"):
            _copy_rows(parent.heads[name], child.heads[name], parent.group_names, child.group_names)
        else:
            child.heads[name].load_state_dict(parent.heads[name].state_dict())
    for old, new in zip(find_classifiers(parent), find_classifiers(child), strict=False):
        # First each row from its class's first, so that a new kind begins as its class; then by its own name.
        _copy_rows(old, new, *(list(one.spec.kinds.values()) or one.label_names for one in (parent, child)))
        _copy_rows(old, new, *(one.kinds or one.label_names for one in (parent, child)))
    if fresh := [name for name in child.label_names if _find_name(name, parent.label_names) is None]:
        log.info("The parent has no class %s, so the classifier starts afresh there.", listing(fresh))
    return child


def _find_name(name: str, names: list[str]) -> int | None:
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
                if (at := _find_name(name, old_names)) is not None:
                    ours[row] = theirs[at]


def load_parent(chosen: dict[str, Any]) -> tuple[FairDisCo | None, dict[str, Any]]:
    """Load the model of `init_from`, and the chosen settings with those that it dictates."""
    if chosen.get("init_from") is None:
        return None, chosen
    parent = FairDisCo.from_pretrained(chosen["init_from"])
    spec = parent.spec
    dictated = {"backbone": spec.backbone, "image_size": spec.image_size}
    for name, value in dictated.items():
        if str(chosen.get(name, value)).removeprefix("timm/") != str(value).removeprefix("timm/"):
            flag = "--" + name.replace("_", "-")
            raise FairDiscoError(
                f"{flag} is {chosen[name]}, and the weights of {chosen['init_from']} were trained with "
                f"{value}. Leave out {flag}: it comes from the model."
            )
    neck = spec.model_dump(include=set(_NECK)) if spec.neck_width else {}
    neck |= {"predict_kinds": True} if spec.kinds else {}
    neck |= {"trainable_blocks": 0} if spec.parts else {}
    return parent, {"recipe": "fine-tune"} | neck | chosen | dictated


def build_encoder(
    settings: Settings, prepared: Prepared, device: torch.device, parent: FairDisCo | None = None
) -> EndToEnd:
    method = method_class(settings.method)
    trained_on = set(prepared.rows.loc[prepared.rows["split"] == "train", "group"].dropna())
    if not trained_on and settings.method != "base":
        log.warning("No training row has a group, so whatever %s does by group is idle.", settings.method)
    groups = [group for group in prepared.groups if "group_input" in method.heads or group in trained_on]
    layout: dict[str, Any] = {
        "label_names": prepared.classes,
        "group_names": groups or SKIN_TYPES,
        "whole_frame": settings.whole_frame,
        "method": settings.method,
        "heads": method.heads,
    }
    if settings.neck_width and (settings.trainable_blocks == 0 or (parent and parent.spec.neck_width)):
        layout |= settings.model_dump(include=set(_NECK))
        # A method that refits the classifier fits the classes.
        if settings.predict_kinds and not method.refits_classifier:
            train, inherited = prepared.rows.query("split == 'train'"), parent.spec.kinds if parent else {}
            layout["kinds"] = choose_kinds(train, prepared.classes, inherited)
    torch.manual_seed(settings.seed)
    model = _build_fresh(settings, layout) if parent is None else derive(parent, **layout)
    if method.refits_classifier or settings.calibrate:
        require_linear_classifier(model, "Refitting or calibrating")
    if settings.half_weights:
        round_to_half(model)  # Now too, so that cached features are those of the weights that get saved.
    return choose_encoder(model.to(device), settings)


def _build_fresh(settings: Settings, layout: dict[str, Any]) -> FairDisCo:
    size = settings.image_size
    try:
        model = FairDisCo(settings.backbone, pretrained=settings.pretrained, image_size=size, **layout)
        with evaluating(model):
            model.forward_features(torch.zeros(1, 3, size, size))
    except (RuntimeError, AssertionError) as error:
        if is_out_of_memory(error):
            raise
        raise FairDiscoError(
            f"{settings.backbone} does not take images of {size} pixels ({error}). "
            "Choose another --image-size."
        ) from error
    return model


def round_to_half(model: nn.Module) -> None:
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(tensor.half())
