"""A timm network from a name: any of timm's own, or DINOv2 as Meta publishes it for transformers."""

import difflib
from dataclasses import dataclass, replace
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from fairdisco_hub.errors import FairDiscoError, cause_of, listing
from fairdisco_hub.records.model import Spec

_DINOV2 = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
_DINOV2_RENAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention.query": "attn.qkv",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


@dataclass(frozen=True)
class Backbone:
    name: str
    """As it is published: never a local path."""
    architecture: str
    timm_name: str
    hub_id: str | None
    licence: str | None
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fixed_size: bool

    def size_arguments(self, image_size: int) -> dict[str, Any]:
        return {"img_size": image_size} if self.fixed_size else {}


def stored_backbone(spec: Spec) -> Backbone:
    """The backbone of a saved model, from timm's registry alone."""
    found = describe_backbone(spec.architecture or spec.backbone)
    return replace(found, name=spec.backbone, mean=spec.mean, std=spec.std)


def describe_backbone(name: str) -> Backbone:
    """What is known about a backbone without building it or touching the network."""
    timm_name = _DINOV2.get(name, name.removeprefix("timm/"))
    architecture, _, tag = timm_name.partition(".")
    if not timm.is_model(architecture) or architecture.startswith("fairdisco_"):
        stock = [*timm.list_models(exclude_filters="fairdisco_*"), *_DINOV2]
        near = difflib.get_close_matches(architecture, stock)
        raise FairDiscoError(
            f"Unknown backbone {name!r}. Give a name from timm.list_models(), such as "
            f"{listing(near or ['resnet18.a1_in1k'])}."
        )
    tagged = timm.list_pretrained(f"{architecture}.*")
    try:
        cfg = timm.get_pretrained_cfg(timm_name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise FairDiscoError(
            f"The backbone {architecture} has no weights tagged {tag!r}. Choose from: {listing(tagged, 20)}."
        ) from error
    hub_id = name if name in _DINOV2 else cfg.hf_hub_id
    return Backbone(
        name,
        architecture,
        timm_name,
        hub_id,
        cfg.license,
        tuple(cfg.mean),
        tuple(cfg.std),
        cfg.fixed_input_size,
    )


def create_backbone(
    source: str | Backbone, *, pretrained: bool, num_classes: int, image_size: int, **arguments: Any
) -> torch.nn.Module:
    backbone = describe_backbone(source) if isinstance(source, str) else source
    name = backbone.name
    arguments = backbone.size_arguments(image_size) | arguments
    try:
        if pretrained and name in _DINOV2:
            weights = _dinov2_weights(name, arguments.get("cache_dir"))
            arguments["pretrained_cfg_overlay"] = {"state_dict": weights}
        net = timm.create_model(backbone.timm_name, pretrained, num_classes=num_classes, **arguments)
    except Exception as error:
        # The Hub client, its HTTP library and timm each raise their own kinds.
        if not pretrained or isinstance(error, TypeError):
            raise
        cause = cause_of(error)
        raise FairDiscoError(
            f"The pretrained weights of {name} could not be downloaded ({cause}). Check the connection, "
            "choose another --backbone, or start from random weights with --no-pretrained."
        ) from error
    net.pretrained_cfg.pop("state_dict", None)
    return net


def _dinov2_weights(hub_id: str, cache_dir: str | None) -> dict[str, torch.Tensor]:
    """transformers' tensors under timm's names, which keep query, key and value in one matrix."""
    theirs = load_file(hf_hub_download(hub_id, "model.safetensors", cache_dir=cache_dir))
    ours = {}
    for key, tensor in theirs.items():
        if any(part in key for part in (".key.", ".value.", "mask_token")):
            continue
        if ".query." in key:
            tensor = torch.cat([theirs[key.replace("query", part)] for part in ("query", "key", "value")])
        for old, new in _DINOV2_RENAMES.items():
            key = key.replace(old, new)
        ours[key] = tensor
    return ours
