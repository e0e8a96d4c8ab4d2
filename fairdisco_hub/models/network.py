"""FairDisCo: a timm classifier with every kind of head that a method may ask for."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from huggingface_hub import PyTorchModelHubMixin
from torch import Tensor, nn

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.models import prediction, storage
from fairdisco_hub.models.backbones import create_backbone, describe_backbone
from fairdisco_hub.models.precision import autocast
from fairdisco_hub.models.surface import TimmWrapper, prefixed
from fairdisco_hub.records.model import SKIN_TYPES, Head, Spec
from fairdisco_hub.records.result import Record

PROJECTION_HIDDEN = 512
PROJECTION_OUT = 128


class FairDisCo(TimmWrapper, PyTorchModelHubMixin):
    """A diagnosis head on a representation z, with a skin-type head and a projection head beside it.

    Args:
        backbone: Any timm name, with or without a tag, or `facebook/dinov2-small`.
        num_classes: The number of classes, where `label_names` is not given.
        pretrained: Start the backbone from its published weights. The heads are always fresh.
        heads: Any of `group`, `projection` and `group_input` (ATRB's skin type, added to z).
        neck_width: The width of a non-linear layer between the backbone and z; 0 for none.
        model_args: Passed to the backbone, as in `timm.create_model`.
    """

    __jit_unused_properties__ = [
        *("feature_info", "label_names", "group_names", "needs_group", "stock_form"),
        *("framing", "device", "pretrained_cfg", "default_cfg"),
    ]

    def __init__(
        self,
        backbone: str = "resnet18",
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
        source = describe_backbone(backbone)
        self.spec = spec = Spec(
            backbone=backbone,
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
            backbone,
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
        cfg = storage.preprocessing(self)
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

    def probabilities(
        self, squares: np.ndarray, groups: Sequence[str] | None = None, precision: str = "fp32"
    ) -> np.ndarray:
        """uint8 squares from `framing` (B, side, side, 3) to probabilities (B, classes)."""
        codes = prediction.group_codes(self, groups, len(squares))
        pixels = self.normalise(self.framing.test_view(torch.from_numpy(squares).to(self.device)))
        with prediction.evaluating(self), autocast(self.device, precision):
            return self(pixels, codes).float().softmax(dim=1).cpu().numpy()

    def predict(
        self,
        images: prediction.Source | Iterable[prediction.Source],
        *,
        skin_type: str | int | Sequence[str | int] | None = None,
        batch_size: int = 32,
        precision: str = "fp32",
    ) -> list[dict[str, float]]:
        """Each image's probability for each class, from files, folders (in name order) and PIL images.

        An unreadable file in a folder is logged and gives an empty dict; one named directly is an error.
        ATRB needs `skin_type`: one for all the images, or one for each.
        """
        answers = []
        for answer in prediction.classify(self, images, skin_type, batch_size, precision):
            if answer.error and answer.named:
                raise answer.error
            answers.append(answer.probabilities)
        return answers

    def weights_digest(self) -> str:
        """A digest of the values, which is the same whether they are stored in half or full precision."""
        return tensors_digest(self.state_dict())

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        pretrained_model_name_or_path: str | Path,
        *,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        force_download: bool = False,
        local_files_only: bool = False,
    ) -> Self:
        """Load a folder or a Hub id, strictly, in evaluation mode. No code or pickle is read."""
        folder, _ = storage.locate(
            pretrained_model_name_or_path,
            revision,
            token=token,
            cache_dir=cache_dir,
            force_download=force_download,
            local_files_only=local_files_only,
        )
        return storage.load(cls, folder)

    def save_pretrained(
        self,
        save_directory: str | Path,
        *,
        repo_id: str | None = None,
        push_to_hub: bool = False,
        **push_to_hub_kwargs: Any,
    ) -> str | None:
        """Write the folder that this package, stock timm and transformers all load."""
        storage.save(self, Path(save_directory))
        if push_to_hub:
            return self.push_to_hub(repo_id or Path(save_directory).name, **push_to_hub_kwargs)
        return None

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload one commit.

        Options: `private` (True), `token`, `licence`, `include_hashes` and `commit_message`.
        """
        from fairdisco_hub.models.upload import upload

        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return upload(Path(folder), repo_id, **options)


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
