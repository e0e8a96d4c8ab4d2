"""Which parts of a picture speak for a class: HiResCAM (Draelos and Carin, 2020), through Captum.

It is Grad-CAM without the averaging of gradients over the picture, which a transformer's tokens do not bear.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.errors import FairDiscoError, unknown
from fairdisco_hub.files import check_output
from fairdisco_hub.images.overlay import OVERLAY_MARK, draw_overlay
from fairdisco_hub.models.answering.predictor import Assess
from fairdisco_hub.models.network import Network, evaluating, to_group_input, to_network_input
from fairdisco_hub.records.operating_point import OperatingPoint

# The backbone's activations are kept for the gradient, so a batch costs far more memory than in prediction.
_IMAGES_A_PASS = 4


def find_class(model: Network, label: str | None) -> int | None:
    if label is not None and str(label) not in model.classes:
        raise unknown("class", label, model.classes)
    return None if label is None else model.classes.index(str(label))


def compute_saliency(
    model: Network, squares: np.ndarray, codes: np.ndarray | None, target: int | None
) -> np.ndarray:
    """Compute (B, size, size), each from 0 to 1. With no `target`, each is for its most probable class."""
    parts = [slice(start, start + _IMAGES_A_PASS) for start in range(0, len(squares), _IMAGES_A_PASS)]
    with torch.inference_mode(False), evaluating(model):
        grids = [
            _gather_evidence(model, squares[part], None if codes is None else codes[part], target)
            for part in parts
        ]
        maps = functional.interpolate(torch.cat(grids)[:, None], model.spec.image_size, mode="bilinear")
        return (maps / maps.amax(dim=(2, 3), keepdim=True).clamp(min=1e-30))[:, 0].cpu().numpy()


def _gather_evidence(
    model: Network, squares: np.ndarray, codes: np.ndarray | None, target: int | None
) -> Tensor:
    from captum.attr import LayerGradientXActivation  # Slow to import.

    last_features, groups = nn.Identity(), to_group_input(model, codes)

    def log_odds(images: Tensor) -> Tensor:
        """Weigh the class against the others, so that what raises every logit counts for nothing."""
        logits = model.forward_head(last_features(model.forward_features(images)), groups=groups).float()
        if logits.shape[1] == 1:
            logits = functional.pad(logits, (1, 0))
        own = logits.argmax(dim=1) if target is None else torch.full((len(logits),), target)
        chosen = functional.one_hot(own, logits.shape[1]).to(logits.device, torch.bool)
        return logits[chosen] - logits.masked_fill(chosen, -math.inf).logsumexp(dim=1)

    own = [(branch.net, branch.last_features) for branch in getattr(model.net, "branches", [])]
    layers = {
        layer: net
        for net, last in own or [(model.net, last_features)]
        for layer in _before_each_attention(model, net) or [last]
    }
    images = to_network_input(model, squares).requires_grad_()
    products = LayerGradientXActivation(log_odds, list(layers)).attribute(images)
    grids = [
        _sum_on_grid(model, net, one.detach().float()).relu()[:, None]
        for net, one in zip(layers.values(), products, strict=True)
    ]
    # Backbones side by side may have different grids. Each keeps its total.
    finest = max(grid.shape[2:] for grid in grids)
    scaled = (functional.interpolate(one, finest, mode="bilinear") * one[0].numel() for one in grids)
    return torch.cat(list(scaled), dim=1).sum(dim=1) / math.prod(finest)


def _before_each_attention(model: Network, net: Any) -> list[nn.Module]:
    """A class token may gather its evidence in any block, so the last alone can miss it."""
    if getattr(net, "global_pool", None) != "token":
        return []
    blocks = list(getattr(net, "blocks", [None]))
    if not all(hasattr(block, "norm1") for block in blocks):
        raise _explain_unsupported(model)
    return [block.norm1 for block in blocks]


def _sum_on_grid(model: Network, net: Any, products: Tensor) -> Tensor:
    """Give (B, rows, columns), summed over the channels of feature maps or of tokens."""
    if products.ndim == 4:
        return products.sum(dim=3 if getattr(net, "output_fmt", None) == "NHWC" else 1)
    if products.ndim != 3:
        raise _explain_unsupported(model)
    side = math.isqrt(products.shape[1] - getattr(net, "num_prefix_tokens", 0))
    return products.sum(dim=2)[:, -side * side :].unflatten(1, (side, side))


def _explain_unsupported(model: Network) -> FairDiscoError:
    return FairDiscoError(
        f"{model.spec.backbone} has no single grid of features to draw a saliency map on. "
        "Use a convolutional backbone, a vision transformer or a Swin."
    )


def name_overlays(images: list[Path], folder: Path) -> dict[Path, Path]:
    """Choose where each image's map goes. Two photographs of one name get a file each."""
    paths: dict[Path, Path] = {}
    taken: set[str] = set()
    for image in dict.fromkeys(images):
        name, number = image.stem, 1
        while name.casefold() in taken:  # Some disks ignore case.
            number += 1
            name = f"{image.stem}-{number}"
        taken.add(name.casefold())
        paths[image] = folder / f"{name}.saliency.png"
    inputs = {image.resolve() for image in paths}
    for path in paths.values():
        if path.resolve() in inputs:
            raise FairDiscoError(
                f"{path} is an input, and would be replaced. Give --saliency a folder of its own."
            )
        check_output(path, OVERLAY_MARK)
    return paths


def choose_explained_class(answer: dict[str, Any], point: OperatingPoint | None) -> str:
    """Choose what a map should speak for: the class that was flagged, or else the most probable."""
    chances = answer["probabilities"]
    if point and answer["above_threshold"]:
        return str(max((list(chances)[output] for output in point.outputs), key=chances.__getitem__))
    return str(answer["label"] or max(chances, key=chances.__getitem__))


def add_overlays(model: Network, point: OperatingPoint | None, assess: Assess) -> Assess:
    """Make `assess` add to each answer a PNG under `saliency`."""

    def compute(squares: np.ndarray, codes: np.ndarray | None) -> list[dict[str, Any]]:
        answers, views = assess(squares, codes), model.framing.centre(squares)
        labels = np.array([choose_explained_class(answer, point) for answer in answers])
        for label in map(str, np.unique(labels)):
            rows = np.flatnonzero(labels == label)
            own_codes = None if codes is None else codes[rows]
            maps = compute_saliency(model, squares[rows], own_codes, find_class(model, label))
            for row, saliency in zip(rows, maps, strict=True):
                answers[row]["saliency"] = draw_overlay(views[row], saliency, label)
        return answers

    return compute
