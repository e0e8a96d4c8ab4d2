"""A timm classifier with every kind of head that a method may ask for."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from fairdisco_hub.errors import FairDiscoError, invalid, listing
from fairdisco_hub.images.framing import INTERPOLATION, Framing
from fairdisco_hub.models.backbones.building import (
    Backbone,
    create_backbone,
    describe_backbone,
)
from fairdisco_hub.models.backbones.timm_wrapper import TimmWrapper, add_prefix
from fairdisco_hub.models.heads import build_heads, build_linear_head
from fairdisco_hub.models.lineage import Attachments
from fairdisco_hub.models.precision import memory_format
from fairdisco_hub.records.model import SKIN_TYPES, Activation, Head, Spec


class Network(TimmWrapper):
    """The layers. `FairDisCo` adds prediction, loading and saving, and reads the `attachments`."""

    __jit_unused_properties__ = [
        *("feature_info", "label_names", "group_names", "needs_group", "stock_form"),
        *("framing", "device", "pretrained_cfg", "default_cfg", "classes", "kinds"),
    ]

    def __init__(
        self,
        backbone: str | Backbone = "resnet18",
        num_classes: int = 3,
        *,
        pretrained: bool = False,
        label_names: Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        group_names: Sequence[str] = SKIN_TYPES,
        image_size: int = 224,
        whole_frame: bool = True,
        method: str = "fairdisco",
        heads: Sequence[Head] = ("group", "projection"),
        neck_width: int = 0,
        neck_activation: Activation = "relu",
        standardise: bool = False,
        cache_dir: str | Path | None = None,
        **model_args: Any,
    ) -> None:
        super().__init__()
        source = describe_backbone(backbone, cache_dir) if isinstance(backbone, str) else backbone
        try:
            self.spec = spec = Spec(
                backbone=source.name,
                architecture=None if source.registered else source.architecture,
                model_args=source.arguments(image_size) | model_args,
                parts=source.list_parts(image_size),
                image_size=image_size,
                whole_frame=whole_frame,
                mean=source.mean,
                std=source.std,
                method=method,
                label_names=_read_names([] if label_names is None else label_names, "class")
                or _number_classes(num_classes),
                kinds=dict(kinds or {}),
                group_names=_read_names(group_names, "group"),
                heads=list(heads),
                neck_width=neck_width,
                neck_activation=neck_activation,
                standardise=standardise,
                classifies_z=False,
                pretrained_from=source.pretrained_from if pretrained else None,
                backbone_licence=source.licence if pretrained else None,
                pretraining_data=source.pretraining_data if pretrained else [],
            )
        except ValidationError as error:
            raise invalid("The model", error) from error
        self.num_classes = len(spec.label_names)
        self.net = create_backbone(
            source,
            pretrained=pretrained,
            num_classes=self.num_classes if spec.stock_form else 0,
            image_size=image_size,
            cache_dir=cache_dir,
            **model_args,
        )
        self.num_features = self.net.num_features
        self.head_hidden_size = neck_width or self.net.head_hidden_size
        self.heads = build_heads(spec, self.net.head_hidden_size)
        self.attachments = Attachments()

    @property
    def label_names(self) -> list[str]:
        """The name of each logit. Set it to rename them."""
        return self.spec.label_names

    @label_names.setter
    def label_names(self, given: Iterable[object]) -> None:
        names = _read_names(given, "class")
        if len(names) != self.num_classes:
            raise FairDiscoError(
                f"The model has {self.num_classes} outputs, and {len(names)} names were given. Give one "
                f"each, or first make a new classifier with model.reset_classifier({len(names)})."
            )
        old, renamed = self.classes, dict(zip(self.label_names, names, strict=True))
        self.spec.label_names = names
        self.spec.kinds = {kind: renamed[name] for kind, name in self.spec.kinds.items()}
        self.attachments.rename_classes(old, self.classes)

    @property
    def classes(self) -> list[str]:
        """The name of each probability. One logit gives two: against its class, and for it."""
        return name_probabilities(self.label_names)

    @property
    def kinds(self) -> list[str]:
        """The kinds of diagnosis whose probabilities add up to the classes'. Most models have none."""
        return list(self.spec.kinds)

    @property
    def group_names(self) -> list[str]:
        return self.spec.group_names

    @property
    def needs_group(self) -> bool:
        return self.spec.needs_group

    @property
    def stock_form(self) -> bool:
        return self.spec.stock_form

    @property
    def framing(self) -> Framing:
        return Framing(self.spec.image_size, self.spec.whole_frame)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def pretrained_cfg(self) -> dict[str, Any]:
        cfg = describe_preprocessing(self)
        classifier = add_prefix(cfg["classifier"]) if self.stock_form else "heads.diagnosis"
        own = {"first_conv": add_prefix(cfg["first_conv"]), "classifier": classifier}
        architecture = f"fairdisco_{self.net.pretrained_cfg['architecture']}"
        return cfg | own | {"architecture": architecture, "label_names": self.label_names}

    default_cfg = pretrained_cfg

    def forward(self, x: Tensor, groups: Tensor | None = None) -> Tensor:
        """Classify normalised images (B, 3, H, W). ATRB also takes (B,) positions in `group_names`."""
        return self.forward_head(self.forward_features(x), False, groups)

    def forward_head(self, x: Tensor, pre_logits: bool = False, groups: Tensor | None = None) -> Tensor:
        """Turn unpooled features into logits (B, classes), or with `pre_logits` z (B, head_hidden_size)."""
        if not hasattr(self.heads, "diagnosis"):
            return self.net.forward_head(x, pre_logits=pre_logits)
        z = self.represent(self.net.forward_head(x, pre_logits=True), groups)
        return z if pre_logits else self.heads.diagnosis(z)

    def logits_and_z(self, features: Tensor, groups: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Compute both from unpooled features."""
        z, classifier = self.forward_head(features, pre_logits=True, groups=groups), self.get_classifier()
        if not self.stock_form or (self.spec.classifies_z and isinstance(classifier, nn.Linear)):
            return classifier(z), z
        # Not the classifier on z: some of timm's heads have a norm before it, or a second classifier.
        return self.forward_head(features), z

    def represent(self, pooled: Tensor, groups: Tensor | None = None) -> Tensor:
        """Turn the backbone's pooled features into z, which every head reads. The group -1 adds nothing."""
        z = pooled
        if hasattr(self.heads, "standardiser"):
            z = self.heads.standardiser(z)
        if hasattr(self.heads, "neck"):
            z = self.heads.neck(z)
        if hasattr(self.heads, "group_input"):
            if groups is None:
                raise FairDiscoError("This ATRB model needs each image's skin type: model(images, groups).")
            z = z + self.heads.group_input(groups.clamp(min=0)) * (groups >= 0)[:, None]
        return z

    def compute_outputs(self, x: Tensor, groups: Tensor | None = None) -> list[Tensor]:
        """Compute the logits, what the check for unfamiliar pictures reads, and any kinds' logits."""
        features = self.forward_features(x)
        logits, z = self.logits_and_z(features, groups)
        kinds = [self.heads.diagnosis.classify_kinds(z)] if self.kinds else []
        if self.spec.standardise:  # A neck learns to ignore what tells skin from anything else.
            z = self.heads.standardiser(self.net.forward_head(features, pre_logits=True))
        return [logits, z, *kinds]

    def get_classifier(self) -> Any:
        return self.net.get_classifier() if self.stock_form else self.heads.diagnosis

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        """Replace the diagnosis head with a fresh one; 0 classes removes it."""
        device = self.device
        pooling = {} if global_pool is None else {"global_pool": global_pool}
        self.net.reset_classifier(num_classes if self.stock_form else 0, **pooling)
        if not self.stock_form:
            self.heads.diagnosis = build_linear_head(self.head_hidden_size, num_classes)
        self.num_classes = num_classes
        self.spec.label_names, self.spec.kinds = _number_classes(num_classes), {}
        self.spec.model_args |= pooling
        self.to(device)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Turn float pixels (B, 3, H, W) in 0 to 255 into the network's input, in place."""
        for channel, (mean, std) in enumerate(zip(self.spec.mean, self.spec.std, strict=True)):
            pixels[:, channel].sub_(255 * mean).div_(255 * std)
        return pixels

    def weights_digest(self) -> str:
        """Digest the values, alike whether they are stored in half or full precision."""
        return digest_tensors(self.state_dict())


def describe_preprocessing(model: Network) -> dict[str, Any]:
    """Describe timm's `pretrained_cfg`: our test transform, never the one inherited from the backbone."""
    spec, stock = model.spec, model.net.pretrained_cfg
    return {
        "input_size": (spec.model_args.get("in_chans", 3), spec.image_size, spec.image_size),
        "interpolation": INTERPOLATION,
        "crop_pct": model.framing.fraction,
        "crop_mode": "squash" if spec.whole_frame else "center",
        "mean": spec.mean,
        "std": spec.std,
        "num_classes": model.num_classes,
        "first_conv": stock.get("first_conv"),
        "classifier": stock.get("classifier"),
    }


def count_inference_parameters(net: nn.Module) -> int:
    """Count how many parameters a prediction uses: not those of the heads that only train."""
    training_only = ("heads.group.", "heads.projection.")
    return sum(
        tensor.numel() for name, tensor in net.named_parameters() if not name.startswith(training_only)
    )


def digest_tensors(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(name.encode())
        digest.update(tensor.detach().to("cpu", torch.float32).contiguous().numpy().data)
    return digest.hexdigest()


def _read_names(given: Iterable[object], kind: str) -> list[str]:
    """Read plain strings from a list, an array or an index."""
    if isinstance(given, str | dict | set) or not isinstance(given, Iterable):
        raise FairDiscoError(f"Give the {kind} names as a list, in order, not as a {type(given).__name__}.")
    names = [str(name) for name in given]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise FairDiscoError(f"The {kind} name {listing(repeated)} is given twice. Give each its own name.")
    return names


def name_probabilities(labels: list[str]) -> list[str]:
    return [f"not {labels[0]}", labels[0]] if len(labels) == 1 else labels


def _number_classes(num_classes: int) -> list[str]:
    return [f"LABEL_{index}" for index in range(num_classes)]


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluate without gradients, and leave each submodule's mode as it was found."""
    training = [part for part in module.modules() if part.training]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


def to_network_input(model: Network, squares: np.ndarray) -> Tensor:
    pixels = model.normalise(model.framing.test_view(torch.from_numpy(squares).to(model.device)))
    return pixels.to(next(model.parameters()).dtype).contiguous(memory_format=memory_format(model.device))


def to_group_input(model: Network, codes: np.ndarray | None) -> Tensor | None:
    return None if codes is None else torch.from_numpy(codes).to(model.device)
