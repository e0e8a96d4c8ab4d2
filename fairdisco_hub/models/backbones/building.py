"""A timm network from a name: timm's own, or timm's or transformers' weights in a folder or on the Hub."""

import difflib
import logging
import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from fairdisco_hub.errors import FairDiscoError, cause_of, listing
from fairdisco_hub.models.backbones.cards import parse_licence, read_backbone_card
from fairdisco_hub.models.backbones.files import BackboneFiles, read_architecture
from fairdisco_hub.models.backbones.side_by_side import SIDE_BY_SIDE, SideBySide
from fairdisco_hub.models.guards import check_arguments
from fairdisco_hub.models.hub_errors import check_rate_limit
from fairdisco_hub.records.licences import Terms
from fairdisco_hub.records.model import (
    BESIDE,
    LOCAL_WEIGHTS,
    BackbonePart,
    Spec,
    backbone_folder,
    split_backbones,
)
from fairdisco_hub.records.result import Record

log = logging.getLogger(__name__)

# These need no config, so they build offline.
_DINOV2 = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
_HUB_ID = re.compile(r"(hf[-_]hub:)?(?P<id>\w[\w.-]*/[\w.-]+)(@(?P<revision>.+))?")
_FEATURE_ARGUMENTS = ("features_only", "feature_cls", "out_indices")
_BAD_CONFIG = (TypeError, ValueError, KeyError, AttributeError, AssertionError, ArithmeticError, RuntimeError)


@dataclass(frozen=True)
class Backbone:
    name: str
    """As it is published: never a local path."""
    architecture: str
    timm_name: str
    pretrained_from: str | None
    licence: str | None
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fixed_size: bool
    registered: bool = True
    """Whether `name` alone tells the architecture."""
    model_args: dict[str, Any] = field(default_factory=dict)
    pretraining_data: list[str] = field(default_factory=list)
    files: BackboneFiles | None = None
    """None where timm fetches the weights."""
    parts: tuple["Backbone", ...] = ()
    """The backbones that it sets side by side."""

    def arguments(self, image_size: int) -> dict[str, Any]:
        return self.model_args | ({"img_size": image_size} if self.fixed_size else {})

    def list_parts(self, image_size: int) -> list[BackbonePart]:
        listed = []
        for part in self.parts:
            files = part.files
            pinned = files and files.revision and {"hub_id": files.location, "revision": files.revision}
            own = {"architecture": part.architecture, "model_args": part.arguments(image_size)}
            listed.append(
                BackbonePart.model_validate(own | {"mean": part.mean, "std": part.std} | (pinned or {}))
            )
        return listed


def describe_backbone(name: str, cache_dir: str | Path | None = None) -> Backbone:
    """Describe a backbone without building it. Only a Hub id fetches anything: config and card."""
    if len(names := split_backbones(name)) > 1:
        return _join([_pin(describe_backbone(part, cache_dir), cache_dir) for part in names])
    if folder := backbone_folder(name):
        return _describe_files(name, BackboneFiles(folder), cache_dir)
    hub = _HUB_ID.fullmatch(name)
    if hub and name not in _DINOV2 and not (name.startswith("timm/") and not hub["revision"]):
        return _describe_files(name, BackboneFiles(hub["id"], hub["revision"]), cache_dir)
    return _describe_registered(name)


def describe_stored_backbone(spec: Spec) -> Backbone:
    """Describe the backbone of a saved model, from timm's registry alone."""
    if spec.parts:
        return replace(_join([_describe_stored_part(part) for part in spec.parts]), name=spec.backbone)
    found = _describe_registered(spec.architecture or spec.backbone)
    return replace(found, name=spec.backbone, mean=spec.mean, std=spec.std, registered=not spec.architecture)


def _describe_stored_part(part: BackbonePart) -> Backbone:
    found = _describe_registered(part.architecture)
    check_arguments(partial(timm.create_model, found.timm_name, num_classes=0), part.model_args)
    files = BackboneFiles(part.hub_id, part.revision) if part.hub_id else None
    return replace(found, mean=part.mean, std=part.std, model_args=part.model_args, files=files, licence=None)


def _pin(backbone: Backbone, cache_dir: str | Path | None) -> Backbone:
    files = backbone.files
    if files is None or files.revision or isinstance(files.location, Path):
        return backbone
    return replace(backbone, files=replace(files, revision=files.description(cache_dir).name))


def _join(parts: list[Backbone]) -> Backbone:
    name, terms = BESIDE.join(part.name for part in parts), Terms(tuple(part.licence for part in parts))
    if terms.conflict:
        raise FairDiscoError(
            f"The licences of {name} conflict ({listing(terms.conflict)}). Choose another --backbone."
        )
    return Backbone(
        *(
            name,
            SIDE_BY_SIDE,
            SIDE_BY_SIDE,
            BESIDE.join(filter(None, (one.pretrained_from for one in parts))),
        ),
        *(terms.kept, parts[0].mean, parts[0].std),
        fixed_size=False,
        registered=False,
        pretraining_data=[name for part in parts for name in part.pretraining_data],
        parts=tuple(parts),
    )


def find_stored_origin(spec: Spec, record: Record | None) -> str | None:
    """Tell where a saved model's backbone came from. Earlier releases stored None outside the Hub."""
    if spec.pretrained_from or spec.architecture:
        return spec.pretrained_from
    settings = record.settings if record else {}
    was_pretrained = spec.backbone_licence or (settings.get("pretrained") and not settings.get("init_from"))
    return _describe_registered(spec.backbone).pretrained_from if was_pretrained else None


def _describe_registered(name: str) -> Backbone:
    timm_name = _DINOV2.get(name, name.removeprefix("timm/"))
    architecture, _, tag = timm_name.partition(".")
    if not timm.is_model(architecture) or architecture.startswith("fairdisco_"):
        stock = [*timm.list_models(exclude_filters="fairdisco_*"), *_DINOV2]
        near = difflib.get_close_matches(architecture, stock)
        raise FairDiscoError(
            f"Unknown backbone {name!r}. Give a name from timm.list_models(), such as "
            f"{listing(near or ['resnet18.a1_in1k'])}; or hf-hub:OWNER/NAME, or local-dir:FOLDER."
        )
    tagged = timm.list_pretrained(f"{architecture}.*")
    try:
        cfg = timm.get_pretrained_cfg(timm_name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise FairDiscoError(
            f"The backbone {architecture} has no weights tagged {tag!r}. Choose from: {listing(tagged, 20)}."
        ) from error
    origin = cfg.hf_hub_id or cfg.url or (LOCAL_WEIGHTS if cfg.has_weights else None)
    return Backbone(
        *(name, architecture, timm_name, name if name in _DINOV2 else origin, parse_licence(cfg.license)),
        *(tuple(cfg.mean), tuple(cfg.std), cfg.fixed_input_size),
        files=BackboneFiles(name) if name in _DINOV2 else None,
    )


def _describe_files(name: str, files: BackboneFiles, cache_dir: str | Path | None) -> Backbone:
    folder = files.description(cache_dir)
    try:
        stated = read_architecture(folder)
        stock = _describe_registered(stated.architecture)
        check_arguments(partial(timm.create_model, stock.timm_name, num_classes=0), stated.model_args)
        mean, std = stock.mean, stock.std
        if stated.mean is None or stated.std is None:
            log.warning("%s states no normalisation. Taking the usual: mean %s, std %s.", name, mean, std)
        else:
            mean, std = (tuple(np.full(3, part, dtype=float).tolist()) for part in (stated.mean, stated.std))
    except _BAD_CONFIG as error:
        raise FairDiscoError(f"{name} cannot be a backbone. {cause_of(error)}") from error
    card, local = read_backbone_card(folder), isinstance(files.location, Path)
    return replace(
        stock,
        name=stock.architecture if local else name,
        pretrained_from=LOCAL_WEIGHTS if local else str(files.location),
        licence=card.licence or parse_licence(stated.licence),
        mean=mean,
        std=std,
        registered=False,
        model_args=stated.model_args,
        pretraining_data=card.datasets,
        # The snapshot's name is its commit, so the weights will be those of this config.
        files=replace(files, revision=None if local else folder.name, from_timm=stated.from_timm),
    )


def create_backbone(
    source: str | Backbone, *, pretrained: bool, num_classes: int, image_size: int, **arguments: Any
) -> nn.Module:
    """Build a backbone. Its classifier is always fresh where the weights come from files."""
    backbone = describe_backbone(source) if isinstance(source, str) else source
    if backbone.parts:
        options = {"pretrained": pretrained, "num_classes": 0, "image_size": image_size, **arguments}
        nets = [create_backbone(part, **options) for part in backbone.parts]
        return SideBySide(nets, backbone.list_parts(image_size))
    build = partial(timm.create_model, backbone.timm_name, **backbone.arguments(image_size) | arguments)
    if not pretrained:
        return build(num_classes=num_classes)
    if backbone.files:
        return _create_with_weights(build, num_classes, backbone.files, arguments.get("cache_dir"))
    try:
        return build(True, num_classes=num_classes)
    except TypeError:
        raise
    except Exception as error:  # The Hub client, its HTTP library and timm each raise their own kinds.
        check_rate_limit(error)
        raise FairDiscoError(
            f"The pretrained weights of {backbone.name} could not be downloaded ({cause_of(error)}). "
            "Check the connection, choose another --backbone, or use random weights with --no-pretrained."
        ) from error


def find_classifiers(net: Any) -> tuple[nn.Module, ...]:
    """Distilled models have two."""
    found = net.get_classifier()
    return found if isinstance(found, tuple) else (found,)


def without_classifier(net: nn.Module) -> dict[str, Tensor]:
    own = {
        id(tensor) for part in find_classifiers(net) for tensor in part.state_dict(keep_vars=True).values()
    }
    return {name: tensor for name, tensor in net.state_dict(keep_vars=True).items() if id(tensor) not in own}


def _create_with_weights(
    build: "partial[nn.Module]", num_classes: int, files: BackboneFiles, cache_dir: str | Path | None
) -> nn.Module:
    """timm's loader adapts positions and channels, but overlooks missing tensors. So check first."""
    with torch.device("meta"):
        whole = {name: value for name, value in build.keywords.items() if name not in _FEATURE_ARGUMENTS}
        empty = timm.create_model(*build.args, num_classes=1, **whole)
    needed = without_classifier(empty)
    try:
        weights = files.tensors(cache_dir)
        missing, extra = needed.keys() - weights.keys(), weights.keys() - empty.state_dict().keys()
        if missing or extra:
            raise KeyError(
                f"{'missing' if missing else 'unexpected'}: {listing(sorted(missing or extra), 3)}"
            )
        # No model has -1 classes, so timm always makes the classifier afresh.
        overlay = {"state_dict": {name: weights[name] for name in needed}, "num_classes": -1}
        net: Any = build(True, num_classes=num_classes, pretrained_cfg_overlay=overlay)
    except (KeyError, RuntimeError) as error:
        raise FairDiscoError(
            f"The weights of {files.location} do not fit its config ({cause_of(error)}). "
            "Copy or download all its files again."
        ) from error
    net.pretrained_cfg.pop("state_dict", None)
    return net
