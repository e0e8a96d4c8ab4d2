"""The network that a run starts with: a fresh one, or one made from a parent's weights."""

import logging
from typing import Any

import torch
from torch import nn

from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.errors import FairDiscoError, is_out_of_memory
from fairdisco_hub.methods import method_class
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.deriving import derive
from fairdisco_hub.models.running import evaluating
from fairdisco_hub.records.model import SKIN_TYPES
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training.encoders import EndToEnd, encoder_for, linear_classifier

log = logging.getLogger(__name__)


def load_parent(chosen: dict[str, Any]) -> tuple[FairDisCo | None, dict[str, Any]]:
    """The model of `init_from`, and the chosen settings with those that it dictates."""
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
    neck = {"neck_width": spec.neck_width} if spec.neck_width else {}
    return parent, {"recipe": "fine-tune"} | neck | chosen | dictated


def build_encoder(
    settings: Settings, prepared: Prepared, device: torch.device, parent: FairDisCo | None = None
) -> EndToEnd:
    method = method_class(settings.method)
    trained_on = set(prepared.rows.loc[prepared.rows["split"] == "train", "group"].dropna())
    if not trained_on and settings.method != "base":
        log.warning("No training row has a group, so whatever %s does by group is idle.", settings.method)
    groups = [group for group in prepared.groups if "group_input" in method.heads or group in trained_on]
    has_neck = settings.trainable_blocks == 0 or (parent is not None and parent.spec.neck_width)
    layout: dict[str, Any] = {
        "label_names": prepared.classes,
        "group_names": groups or SKIN_TYPES,
        "method": settings.method,
        "heads": method.heads,
        "neck_width": settings.neck_width if has_neck else 0,
    }
    torch.manual_seed(settings.seed)
    model = _fresh(settings, layout) if parent is None else derive(parent, **layout)
    if method.refits_classifier or settings.calibrate:
        linear_classifier(model, "Refitting or calibrating")
    if settings.half_weights:
        round_to_half(model)  # Now too, so that cached features are those of the weights that get saved.
    return encoder_for(model.to(device), settings)


def _fresh(settings: Settings, layout: dict[str, Any]) -> FairDisCo:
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
