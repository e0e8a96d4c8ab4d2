"""The path from a cached row to logits and z, by how much of the backbone is trained."""

from contextlib import ExitStack
from typing import Self

import numpy as np
import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.augment import warp
from fairdisco_hub.models.backbones.timm_wrapper import PREFIX
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.features import Cut, cache_features, cut_before_classifier
from fairdisco_hub.models.network import evaluating
from fairdisco_hub.models.precision import memory_format
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training.feed import Feed

# In a `group_matcher`, timm gives this position to a final norm or convolution, which is no block.
_AFTER_THE_BLOCKS = 99999


class EndToEnd(nn.Module):
    """Everything is trained, on augmented images."""

    def __init__(self, model: FairDisCo, settings: Settings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.augments = True

    def feed(self, prepared: Prepared, precision: str) -> Feed:
        shape = self.model.framing.shape
        return Feed(prepared.read, len(prepared.rows), shape, torch.uint8, self.model.device)

    def images(self, squares: Tensor, warps: Tensor | None) -> Tensor:
        framing = self.model.framing
        pixels = framing.test_view(squares) if warps is None else warp(squares, warps, framing.size)
        return self.model.normalise(pixels.contiguous(memory_format=memory_format(pixels.device)))

    def forward(self, rows: Tensor, groups: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.model.logits_and_z(self.model.forward_features(self.images(rows, warps)), groups)

    def logits_of_pictures(self, squares: Tensor, groups: Tensor) -> Tensor:
        """Compute the logits of uint8 squares by the path that training takes, with no cache."""
        return self.forward(squares, groups)[0]

    def train(self, mode: bool = True) -> Self:
        """A fixed layer stays in evaluation mode, so that its BatchNorm statistics stay too."""
        super().train(mode)
        for module in self.model.net.modules():
            trained = [parameter.requires_grad for parameter in module.parameters()]
            if trained and not any(trained):
                module.eval()
        return self


class LastLayers(EndToEnd):
    """The last blocks of any backbone that timm divides into blocks are trained, on augmented images."""

    def __init__(self, model: FairDisCo, settings: Settings) -> None:
        super().__init__(model, settings)
        position, wanted = model.group_matcher(), settings.trainable_blocks or 0
        parameters = dict(model.net.named_parameters(prefix=PREFIX.rstrip(".")))
        blocks = sorted({at for at in map(position, parameters) if max(at) < _AFTER_THE_BLOCKS})[1:]
        if wanted > len(blocks):
            raise FairDiscoError(
                f"trainable_blocks is {wanted}, and {settings.backbone} has {len(blocks)} blocks. "
                "Lower it, or set it to null to train everything."
            )
        for name, parameter in parameters.items():
            parameter.requires_grad_(position(name) >= blocks[-wanted])


class Frozen(EndToEnd):
    """The backbone is fixed. Its output is cached, or else computed from augmented images."""

    def __init__(self, model: FairDisCo, settings: Settings) -> None:
        super().__init__(model, settings)
        self.augments = not settings.cache_features
        model.net.requires_grad_(False)
        for part in self.trained_parts():
            part.requires_grad_(True)
        self.cut = self.cut_backbone()

    def trained_parts(self) -> list[nn.Module]:
        return [require_linear_classifier(self.model, "A frozen backbone")]

    def cut_backbone(self) -> Cut:
        return cut_before_classifier(self.model)

    def feed(self, prepared: Prepared, precision: str) -> Feed:
        if self.augments:
            return super().feed(prepared, precision)
        contents, everything = prepared.rows["content"].tolist(), np.arange(len(prepared.rows))
        features = cache_features(self.model, prepared.cache, contents, everything, self.cut, precision)
        return Feed(features.read, len(prepared.rows), features.shape, torch.float32, self.model.device)

    def forward(self, rows: Tensor, groups: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if self.augments:
            with torch.no_grad():
                rows = self.cut.compute(self.images(rows, warps))
        return self.after_the_cut(rows, groups)

    def logits_of_pictures(self, squares: Tensor, groups: Tensor) -> Tensor:
        return self.after_the_cut(self.cut.compute(self.images(squares, None)), groups)[0]

    def after_the_cut(self, rows: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        kept = functional.dropout(rows, self.settings.feature_dropout, self.training)
        if self.training and (share := self.settings.neck_dropout) and self.model.spec.neck_width:
            # A dropped feature takes its mean, which standardising turns to 0.
            mean = self.model.heads.standardiser.mean if self.model.spec.standardise else 0
            kept = mean + functional.dropout(kept - mean, share)
            z = functional.dropout(self.model.represent(kept, groups), share)
        else:
            z = self.model.represent(kept, groups)
        return self.model.get_classifier()(z), z


class LastBlocks(Frozen):
    """A vision transformer's last blocks are trained, on the tokens of those before."""

    def __init__(self, model: FairDisCo, settings: Settings) -> None:
        blocks = settings.trainable_blocks or 0
        if not isinstance(model.net, VisionTransformer) or blocks > len(model.net.blocks):
            raise FairDiscoError(
                f"trainable_blocks={blocks} on cached tokens needs a vision transformer with that many "
                f"blocks, and {settings.backbone} is none. Add --set cache_features=false, change "
                "--backbone, or set trainable_blocks to 0 (frozen) or null (all)."
            )
        self.first_trained = len(model.net.blocks) - blocks
        super().__init__(model, settings)

    def trained_parts(self) -> list[nn.Module]:
        net = self.model.net
        return [net.blocks[self.first_trained :], net.norm, net.fc_norm, net.head]

    def cut_backbone(self) -> Cut:
        state = self.model.net.state_dict(keep_vars=True)
        fixed = [name for name, tensor in state.items() if not tensor.requires_grad]
        return Cut(f"before block {self.first_trained}", fixed, self._compute_early_tokens)

    def _compute_early_tokens(self, images: Tensor) -> Tensor:
        net = self.model.net
        blocks, norm = net.blocks, net.norm
        net.blocks, net.norm = blocks[: self.first_trained], nn.Identity()
        try:
            return net.forward_features(images)
        finally:
            net.blocks, net.norm = blocks, norm

    def after_the_cut(self, rows: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        net = self.model.net
        if self.training and self.settings.feature_dropout:
            # Dropping whole patches stands in for augmentation, and makes the step cheaper.
            prefix, patches = rows[:, : net.num_prefix_tokens], rows[:, net.num_prefix_tokens :]
            count = max(1, round(patches.shape[1] * (1 - self.settings.feature_dropout)))
            kept = torch.rand(patches.shape[:2], device=rows.device).argsort(dim=1)[:, :count]
            rows = torch.cat([prefix, patches.take_along_dim(kept[:, :, None], dim=1)], dim=1)
        tokens, last = net.blocks[self.first_trained : -1](rows), net.blocks[-1]
        if net.global_pool == "token" and type(last) is Block:
            # Only the class token is read, so the last MLP, two thirds of its block, can skip the patches.
            first = tokens[:, :1] + last.drop_path1(last.ls1(last.attn(last.norm1(tokens))[:, :1]))
            tokens = first + last.drop_path2(last.ls2(last.mlp(last.norm2(first))))
        else:
            tokens = last(tokens)
        return self.model.logits_and_z(net.norm(tokens), groups)


def choose_encoder(model: FairDisCo, settings: Settings) -> EndToEnd:
    if settings.trainable_blocks is None:
        return EndToEnd(model, settings)
    if settings.trainable_blocks == 0:
        return Frozen(model, settings)
    if model.spec.parts:
        raise FairDiscoError(
            "Backbones side by side have no last blocks. Set trainable_blocks to 0 (frozen) or null (all)."
        )
    if settings.cache_features or isinstance(model.net, VisionTransformer):
        return LastBlocks(model, settings)
    if settings.feature_dropout:
        raise FairDiscoError(
            f"feature_dropout drops a vision transformer's tokens, and {settings.backbone} has none. "
            "Set it to 0."
        )
    return LastLayers(model, settings)


def require_linear_classifier(model: FairDisCo, needed_by: str) -> nn.Linear:
    classifier = model.get_classifier()
    if not isinstance(classifier, nn.Linear) or _find_layers_after_z(model) != {classifier}:
        raise FairDiscoError(
            f"{needed_by} needs one linear classifier, and {model.spec.backbone} has another kind of head. "
            "Choose another --backbone."
        )
    return classifier


def _find_layers_after_z(model: FairDisCo) -> set[nn.Module]:
    """Find the layers with weights that the logits pass through, and z does not."""
    if not model.stock_form:
        return {model.get_classifier()}
    size, ran = model.spec.image_size, set[nn.Module]()
    with ExitStack() as hooks, evaluating(model):
        features = model.forward_features(torch.zeros(1, 3, size, size, device=model.device))
        for layer in model.net.modules():
            if list(layer.parameters(recurse=False)):
                hooks.enter_context(layer.register_forward_pre_hook(lambda layer, _: ran.add(layer)))
        model.forward_head(features, pre_logits=True)
        before_z = set(ran)
        model.forward_head(features)
    return ran - before_z
