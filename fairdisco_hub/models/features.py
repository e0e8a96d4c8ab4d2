"""The one cache of what fixed layers make of an image, and the one loop that runs a network over batches.

Training, benchmarks, thresholds and the search for near-copies share them. An entry is the image's float32
values and a checksum. It is named by the image's content, in a folder that is named by all else that decides
the values.
"""

import hashlib
import json
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor

from fairdisco_hub.background import Rows, in_batches, read_ahead
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import cache_folder, read_cached, write_cached
from fairdisco_hub.images import decoding
from fairdisco_hub.models.backbones.building import without_classifier
from fairdisco_hub.models.backbones.side_by_side import Branch
from fairdisco_hub.models.network import Network, digest_tensors, evaluating, to_network_input
from fairdisco_hub.models.precision import autocast, precision_used
from fairdisco_hub.progress import progress

log = logging.getLogger(__name__)

_MOST_IMAGES_A_PASS = 64

ComputeBatch = Callable[[np.ndarray], np.ndarray]
"""From uint8 pixels (B, H, W, 3) to float32 values (B, ...)."""


class Pixels(Protocol):
    def read(self, contents: Sequence[str]) -> np.ndarray:
        """Read uint8 (B, H, W, 3) of the images with these names."""


@dataclass(frozen=True)
class Cut:
    """Where a backbone is cut in two."""

    name: str
    tensors: Collection[str]
    """The names in `model.net.state_dict()` of all the tensors before the cut."""
    compute: Callable[[Tensor], Tensor]
    """Normalised images to the values at the cut."""
    branch: Branch | None = None
    """Of backbones side by side, the one that is cut. `tensors` are then its own."""


@dataclass(frozen=True)
class Features:
    folder: Path
    contents: list[str]
    shape: tuple[int, ...]
    """Of one image's values."""

    def read(self, positions: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Read float32 [n, *shape] of the dataset's rows at `positions`, into `out` if given."""
        out = np.empty((len(positions), *self.shape), np.float32) if out is None else out
        for position, row in zip(positions, out, strict=True):
            stored = self.stored(self.contents[position])
            if stored is None:
                raise FairDiscoError(f"The cache {self.folder} changed while in use. Run the command again.")
            row[...] = np.frombuffer(stored, np.float32).reshape(self.shape)
        return out

    def stored(self, content: str) -> bytes | None:
        stored = read_cached(f"{self.folder}/{content}")
        return stored if stored and len(stored) == 4 * math.prod(self.shape) else None

    def find_missing(self, positions: np.ndarray) -> np.ndarray:
        """Find one position of each image whose entry is absent or damaged."""
        wanted = {self.contents[position]: position for position in positions}
        return np.array([position for content, position in wanted.items() if not self.stored(content)])

    def fill(self, missing: np.ndarray, images: Pixels, compute: ComputeBatch, batch_size: int) -> None:
        def read(batch: np.ndarray) -> np.ndarray:
            # A short batch is filled up, since a batch's size can change the last bits.
            return images.read([self.contents[position] for position in np.resize(batch, batch_size)])

        for batch, pixels in feed_batches("Features", missing, batch_size, read):
            for position, values in zip(batch, compute(pixels), strict=False):
                write_cached(self.folder / self.contents[position], values.tobytes())


@dataclass(frozen=True)
class JoinedFeatures:
    """Each backbone's are cached apart, so that every model with that backbone shares them."""

    parts: list[Features]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(part.shape[0] for part in self.parts),)

    def read(self, positions: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate([part.read(positions) for part in self.parts], axis=1, out=out)


def feed_batches(
    title: str, positions: np.ndarray, size: int, read: Callable[[np.ndarray], Rows]
) -> Iterator[tuple[np.ndarray, Rows]]:
    """Yield each batch's positions with its inputs, reading ahead and showing the progress."""
    batches = in_batches(positions, size)
    with progress(title, len(positions)) as advance:
        for batch, inputs in zip(batches, read_ahead(read, batches), strict=True):
            yield batch, inputs
            advance(len(batch))


def name_folder(key: Mapping[str, object]) -> Path:
    """Name the folder of the values that `key` and the decoder decide."""
    decisive = json.dumps({**key, "decoder": decoding.DECODER_VERSION}, sort_keys=True)
    return cache_folder().absolute() / "features-v2" / hashlib.sha256(decisive.encode()).hexdigest()[:32]


def cut_before_classifier(model: Network) -> Cut:
    """Cut a backbone before its classifier, at the pooled features that `model.represent` reads."""
    return _cut_at_pooling(model.net, model.forward_features)


def _cut_at_pooling(
    net: Any, forward_features: Callable[[Tensor], Tensor], branch: Branch | None = None
) -> Cut:
    def pooled(images: Tensor) -> Tensor:
        with skipping_unread_patches(net):
            return net.forward_head(forward_features(images), pre_logits=True)

    return Cut("pooled", list(without_classifier(net)), pooled, branch)


@contextmanager
def skipping_unread_patches(backbone: Any) -> Iterator[None]:
    """Where only the class token is read, give only that to the last MLP: two thirds of its block's work."""
    with ExitStack() as hooks:
        for net in [branch.net for branch in getattr(backbone, "branches", [])] or [backbone]:
            # Not a subclass, which may read more: a distilled one reads a second token.
            if (
                type(net) is VisionTransformer
                and net.global_pool == "token"
                and type(net.blocks[-1]) is Block
            ):
                mlp = net.blocks[-1].mlp
                hooks.enter_context(mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1]))
        yield


def choose_pass_size(device: torch.device, precision: str) -> int:
    """A CPU is fastest while a pass fits its cache. Below fp32, a pass must repay casting the weights."""
    if device.type != "cpu":
        return _MOST_IMAGES_A_PASS
    a_thread = 4 if precision_used(device, precision) == "fp32" else 16
    return min(a_thread * torch.get_num_threads(), _MOST_IMAGES_A_PASS)


def name_features_folder(model: Network, cut: Cut, precision: str = "fp32") -> Path:
    net, spec = (cut.branch.net, cut.branch.spec) if cut.branch else (model.net, model.spec)
    state = net.state_dict()
    key = {
        "weights": digest_tensors({name: state[name] for name in cut.tensors}),
        "architecture": net.pretrained_cfg["architecture"],
        "model_args": spec.model_args,
        "mean": spec.mean,
        "std": spec.std,
        "framing": model.framing.key,
        "cut": cut.name,
        "precision": precision_used(model.device, precision),
    }
    return name_folder(key)


def cache_features(
    model: Network,
    images: Pixels,
    contents: list[str],
    positions: np.ndarray,
    cut: Cut,
    precision: str = "fp32",
) -> Features | JoinedFeatures:
    """Compute whatever is missing or damaged among the `contents` at `positions`, and give their reader."""
    if not model.spec.parts:
        return _cache_cut(model, images, contents, positions, cut, precision)
    cuts = [_cut_at_pooling(branch.net, branch.forward_features, branch) for branch in model.net.branches]
    return JoinedFeatures([_cache_cut(model, images, contents, positions, one, precision) for one in cuts])


def _cache_cut(
    model: Network, images: Pixels, contents: list[str], positions: np.ndarray, cut: Cut, precision: str
) -> Features:
    def compute(squares: np.ndarray) -> np.ndarray:
        with evaluating(model), autocast(model.device, precision):
            return cut.compute(to_network_input(model, squares)).float().cpu().numpy()

    shape = compute(images.read([contents[positions[0]]])).shape[1:]
    features = Features(name_features_folder(model, cut, precision), contents, shape)
    if len(missing := features.find_missing(positions)):
        used = precision_used(model.device, precision)
        log.info("Computing the frozen layers' output for %s images, once, in %s.", f"{len(missing):,}", used)
        features.fill(missing, images, compute, choose_pass_size(model.device, precision))
    return features
