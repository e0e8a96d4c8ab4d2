"""The path from a cached row to z and logits, by how much of the backbone is trained."""

import logging

import numpy as np
import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import cache_folder, write_file
from fairdisco_hub.images.augment import warp
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.network import tensors_digest
from fairdisco_hub.models.prediction import evaluating
from fairdisco_hub.progress import progress
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training.feed import Feed, in_batches

log = logging.getLogger(__name__)

_IMAGES_A_PASS = 16


class EndToEnd(nn.Module):
    """Everything is trained, on augmented images."""

    augments = True

    def __init__(self, model: FairDisCo, settings: Settings) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def feed(self, prepared: Prepared) -> Feed:
        shape = self.model.framing.shape
        return Feed(prepared.read, len(prepared.rows), shape, torch.uint8, self.model.device)

    def forward(self, rows: Tensor, groups: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        framing = self.model.framing
        pixels = framing.test_view(rows) if warps is None else warp(rows, warps, framing.size)
        return self.from_features(self.model.forward_features(self.model.normalise(pixels)), groups)

    def from_features(self, features: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        z = self.model.forward_head(features, pre_logits=True, groups=groups)
        classifier = self.model.get_classifier()
        # Distilled models have two classifiers, and some others a convolution.
        return z, classifier(z) if isinstance(classifier, nn.Linear) else self.model.forward_head(features)


class Frozen(EndToEnd):
    """The backbone is fixed, so its output is computed once, in fp32, and cached by the image's content."""

    augments = False

    def __init__(self, model: FairDisCo, settings: Settings) -> None:
        super().__init__(model, settings)
        model.net.requires_grad_(False)
        for part in self.trained_parts():
            part.requires_grad_(True)

    def trained_parts(self) -> list[nn.Module]:
        return [linear_classifier(self.model, "A frozen backbone")]

    def fixed(self, images: Tensor) -> Tensor:
        return self.model.net.forward_head(self.model.forward_features(images), pre_logits=True)

    def forward(self, rows: Tensor, groups: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        z = self.model.represent(
            functional.dropout(rows, self.settings.feature_dropout, self.training), groups
        )
        return z, self.model.get_classifier()(z)

    def _compute(self, squares: np.ndarray) -> np.ndarray:
        model = self.model
        with evaluating(model):
            pixels = model.framing.test_view(torch.from_numpy(squares).to(model.device))
            return self.fixed(model.normalise(pixels)).cpu().numpy()

    def feed(self, prepared: Prepared) -> Feed:
        model = self.model
        state = model.net.state_dict(keep_vars=True)
        digest = tensors_digest({name: tensor for name, tensor in state.items() if not tensor.requires_grad})
        folder = cache_folder() / "features" / f"{digest[:32]}-{model.framing.key}"
        paths = [folder / content for content in prepared.rows["content"]]
        sample = self._compute(prepared.read(np.arange(1)))[0]
        missing = np.array([not path.is_file() or path.stat().st_size != sample.nbytes for path in paths])
        # The batches are the same whatever is cached already, since a batch's size can change last bits.
        batches = [part for part in in_batches(np.arange(len(paths)), _IMAGES_A_PASS) if missing[part].any()]
        if batches:
            log.info("Computing the frozen layers' output for %s images, once.", f"{missing.sum():,}")
        with progress("Features", len(batches)) as advance:
            for batch in batches:
                for position, features in zip(batch, self._compute(prepared.read(batch)), strict=True):
                    if missing[position]:
                        write_file(paths[position], features.tobytes(), durable=False)
                advance(1)

        def read(positions: np.ndarray, out: np.ndarray) -> None:
            for position, row in zip(positions, out, strict=True):
                with paths[position].open("rb", buffering=0) as file:
                    file.readinto(row.data)

        return Feed(read, len(paths), sample.shape, torch.float32, model.device)


class LastBlocks(Frozen):
    """A vision transformer's last blocks are trained, on the cached tokens of those before."""

    def __init__(self, model: FairDisCo, settings: Settings) -> None:
        blocks = settings.trainable_blocks or 0
        if not isinstance(model.net, VisionTransformer) or blocks > len(model.net.blocks):
            raise FairDiscoError(
                f"trainable_blocks={blocks} needs a vision transformer with that many blocks, and "
                f"{settings.backbone} is none. Change --backbone, or set it to 0 (frozen) or null (all)."
            )
        self.first_trained = len(model.net.blocks) - blocks
        super().__init__(model, settings)

    def trained_parts(self) -> list[nn.Module]:
        net = self.model.net
        return [net.blocks[self.first_trained :], net.norm, net.fc_norm, net.head]

    def fixed(self, images: Tensor) -> Tensor:
        net = self.model.net
        return net.blocks[: self.first_trained](net.norm_pre(net._pos_embed(net.patch_embed(images))))

    def forward(self, rows: Tensor, groups: Tensor, warps: Tensor | None = None) -> tuple[Tensor, Tensor]:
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
        return self.from_features(net.norm(tokens), groups)


def encoder_for(model: FairDisCo, settings: Settings) -> EndToEnd:
    kind = {None: EndToEnd, 0: Frozen}.get(settings.trainable_blocks, LastBlocks)
    return kind(model, settings)


def linear_classifier(model: FairDisCo, needed_by: str) -> nn.Linear:
    classifier = model.get_classifier()
    if not isinstance(classifier, nn.Linear):
        raise FairDiscoError(
            f"{needed_by} needs one linear classifier, and {model.spec.backbone} has none. "
            "Choose another --backbone."
        )
    return classifier
