"""A timm classifier with every kind of head that a method may ask for."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.framing import CROP_FRACTION, INTERPOLATION, Framing
from fairdisco_hub.models.backbones import Backbone, create_backbone, describe_backbone
from fairdisco_hub.models.surface import TimmWrapper, prefixed
from fairdisco_hub.records.model import SKIN_TYPES, Head, Spec
from fairdisco_hub.records.result import Record

PROJECTION_HIDDEN = 512
PROJECTION_OUT = 128


class Network(TimmWrapper):
    """The layers. `FairDisCo` adds prediction, loading and saving."""

    __jit_unused_properties__ = [
        *("feature_info", "label_names", "group_names", "needs_group", "stock_form"),
        *("framing", "device", "pretrained_cfg", "default_cfg"),
    ]

    def __init__(
        self,
        backbone: str | Backbone = "resnet18",
        num_classes: int = 3,
        *,
        pretrained: bool = False,
        label_names: Sequence[str] | None = None,
        group_names: Sequence[str] = SKIN_TYPES,
        image_size: int = 224,
        method: str = "fairdisco",
        heads: Sequence[Head] = ("group", "projection"),
        neck_width: int = 0,
        cache_dir: str | Path | None = None,
        **model_args: Any,
    ) -> None:
        super().__init__()
        source = describe_backbone(backbone) if isinstance(backbone, str) else backbone
        self.spec = spec = Spec(
            backbone=source.name,
            model_args=source.size_arguments(image_size) | model_args,
            image_size=image_size,
            mean=source.mean,
            std=source.std,
            method=method,
            label_names=list(label_names or _unnamed(num_classes)),
            group_names=list(group_names),
            heads=list(heads),
            neck_width=neck_width,
            pretrained_from=source.hub_id if pretrained else None,
            backbone_licence=source.licence if pretrained else None,
        )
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
        self.heads = _build_heads(spec, self.net.head_hidden_size)
        self.record: Record | None = None
        self.attachments: dict[str, bytes] = {}
        """The card, plot, record and training hashes that came with these weights."""
        self.attached_digest: str | None = None

    @property
    def label_names(self) -> list[str]:
        return self.spec.label_names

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
        return Framing(self.spec.image_size)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def pretrained_cfg(self) -> dict[str, Any]:
        cfg = preprocessing(self)
        classifier = prefixed(cfg["classifier"]) if self.stock_form else "heads.diagnosis"
        own = {"first_conv": prefixed(cfg["first_conv"]), "classifier": classifier}
        architecture = f"fairdisco_{describe_backbone(self.spec.backbone).architecture}"
        return cfg | own | {"architecture": architecture, "label_names": self.label_names}

    @property
    def default_cfg(self) -> dict[str, Any]:
        return self.pretrained_cfg

    def forward(self, x: Tensor, groups: Tensor | None = None) -> Tensor:
        """Normalised images (B, 3, H, W) to logits. ATRB also takes (B,) positions in `group_names`."""
        return self.forward_head(self.forward_features(x), False, groups)

    def forward_head(self, x: Tensor, pre_logits: bool = False, groups: Tensor | None = None) -> Tensor:
        """Unpooled features to logits (B, classes), or with `pre_logits` to z (B, head_hidden_size)."""
        if not hasattr(self.heads, "diagnosis"):
            return self.net.forward_head(x, pre_logits=pre_logits)
        z = self.represent(self.net.forward_head(x, pre_logits=True), groups)
        return z if pre_logits else self.heads.diagnosis(z)

    def represent(self, pooled: Tensor, groups: Tensor | None = None) -> Tensor:
        """The backbone's pooled features to z, which every head reads."""
        z = self.heads.neck(pooled) if hasattr(self.heads, "neck") else pooled
        if hasattr(self.heads, "group_input"):
            if groups is None:
                raise FairDiscoError("This ATRB model needs each image's skin type: model(images, groups).")
            z = z + self.heads.group_input(groups)
        return z

    def get_classifier(self) -> Any:
        return self.net.get_classifier() if self.stock_form else self.heads.diagnosis

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        """Replace the diagnosis head with a fresh one; 0 classes removes it."""
        device = self.device
        pooling = {} if global_pool is None else {"global_pool": global_pool}
        self.net.reset_classifier(num_classes if self.stock_form else 0, **pooling)
        if not self.stock_form:
            self.heads.diagnosis = _classifier(self.head_hidden_size, num_classes)
        self.num_classes = num_classes
        self.spec.label_names = _unnamed(num_classes)
        self.spec.model_args |= pooling
        self.to(device)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Float pixels (B, 3, H, W) in 0 to 255 to the network's input, in place."""
        for channel, (mean, std) in enumerate(zip(self.spec.mean, self.spec.std, strict=True)):
            pixels[:, channel].sub_(255 * mean).div_(255 * std)
        return pixels

    def weights_digest(self) -> str:
        """A digest of the values, which is the same whether they are stored in half or full precision."""
        return tensors_digest(self.state_dict())


def preprocessing(model: Network) -> dict[str, Any]:
    """timm's `pretrained_cfg`: our test transform, never the one inherited from the backbone."""
    spec, stock = model.spec, model.net.pretrained_cfg
    return {
        "input_size": (spec.model_args.get("in_chans", 3), spec.image_size, spec.image_size),
        "interpolation": INTERPOLATION,
        "crop_pct": CROP_FRACTION,
        "crop_mode": "center",
        "mean": spec.mean,
        "std": spec.std,
        "num_classes": model.num_classes,
        "first_conv": stock.get("first_conv"),
        "classifier": stock.get("classifier"),
    }


def inference_parameters(net: nn.Module) -> int:
    """How many parameters a prediction uses: not those of the heads that only train."""
    training_only = ("heads.group.", "heads.projection.")
    return sum(
        tensor.numel() for name, tensor in net.named_parameters() if not name.startswith(training_only)
    )


def tensors_digest(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(name.encode())
        digest.update(tensor.detach().to("cpu", torch.float32).contiguous().numpy().data)
    return digest.hexdigest()


def _unnamed(num_classes: int) -> list[str]:
    return [f"LABEL_{index}" for index in range(num_classes)]


def _classifier(width: int, num_classes: int) -> nn.Module:
    return nn.Linear(width, num_classes) if num_classes else nn.Identity()


def _build_heads(spec: Spec, pooled_width: int) -> Any:
    width = spec.neck_width or pooled_width
    heads = nn.ModuleDict()
    if spec.neck_width:
        heads["neck"] = nn.Sequential(nn.Linear(pooled_width, width), nn.ReLU())
    if not spec.stock_form:
        heads["diagnosis"] = _classifier(width, len(spec.label_names))
    if spec.needs_group:
        # A linear map of the one-hot group. From zero, so that a group unseen in training adds nothing.
        zeros = torch.zeros(len(spec.group_names), width)
        heads["group_input"] = nn.Embedding.from_pretrained(zeros, freeze=False)
    if "group" in spec.heads:
        heads["group"] = nn.Linear(width, len(spec.group_names))
    if "projection" in spec.heads:
        heads["projection"] = nn.Sequential(
            nn.Linear(width, PROJECTION_HIDDEN, bias=False),  # BatchNorm would cancel a bias.
            nn.BatchNorm1d(PROJECTION_HIDDEN),
            nn.ReLU(),
            nn.Linear(PROJECTION_HIDDEN, PROJECTION_OUT),
        )
    return heads
