"""Stock timm and transformers classifiers. Each library reads its own config, and adapts its own tensors.

The tensors are read here, from safetensors, so that neither can be steered to a pickle or to code.
"""

import hashlib
import json
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from scipy.special import expit

from fairdisco_hub.errors import FairDiscoError, listing, require_extra
from fairdisco_hub.models import guards
from fairdisco_hub.models.answering.predictor import to_probabilities
from fairdisco_hub.models.network import name_probabilities
from fairdisco_hub.models.precision import autocast

log = logging.getLogger(__name__)

# Through these, a transformers config can name code, kernels or other weights.
_STEERING = (
    "_",
    "auto_map",
    "attn_implementation",
    "experts_implementation",
    "quantization",
    "transformers_",
)
_LARGEST_SIDE = 2048


@dataclass(frozen=True)
class StockFraming:
    """A checkpoint's own resizing and cropping, as a scaler for the cache."""

    key: str
    shape: tuple[int, int, int]
    transform: Callable[[Image.Image], Any]

    def __call__(self, image: Image.Image) -> np.ndarray:
        return np.asarray(self.transform(image)).transpose(1, 2, 0).round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Preprocessing:
    framing: StockFraming
    black: torch.Tensor
    white: torch.Tensor
    """What pixels of 0 and of 255 become, each of shape (3,). Every normalisation is linear between."""

    def scale(self, squares: torch.Tensor) -> torch.Tensor:
        """Turn uint8 (B, H, W, 3) into the floats that the model takes, in the same layout."""
        black, white = self.black.to(squares.device), self.white.to(squares.device)
        return squares.float().mul_((white - black) / 255).add_(black)


@dataclass(frozen=True)
class StockClassifier:
    net: torch.nn.Module
    architecture: str
    label_names: list[str]
    preprocessing: Preprocessing
    sigmoid: bool
    """Whether each label has a probability of its own, so that they need not sum to 1."""

    @property
    def classes(self) -> list[str]:
        """The names of the columns of its probabilities. A single logit gives two."""
        return name_probabilities(self.label_names)

    @property
    def framing(self) -> StockFraming:
        return self.preprocessing.framing

    def inputs(self, squares: np.ndarray) -> torch.Tensor:
        device = next(self.net.parameters()).device
        return self.preprocessing.scale(torch.from_numpy(squares).to(device)).permute(0, 3, 1, 2)

    def logits(self, squares: np.ndarray, precision: str = "fp32") -> np.ndarray:
        """Turn uint8 (B, H, W, 3) from `framing` into logits (B, labels)."""
        inputs = self.inputs(squares)
        with torch.no_grad(), autocast(inputs.device, precision):
            output = self.net(inputs)
        return getattr(output, "logits", output).float().cpu().numpy()

    def probabilities(self, squares: np.ndarray, precision: str = "fp32") -> np.ndarray:
        logits = self.logits(squares, precision)
        return expit(logits.astype(float)) if self.sigmoid else to_probabilities(logits)


def asks_for_sigmoid(config: dict[str, Any], outputs: int) -> bool:
    """Read `problem_type` as transformers' pipeline does. One logit is always two rival classes."""
    if config.get("problem_type") == "regression":
        raise FairDiscoError(
            "Its config says `problem_type: regression`, so its outputs are no probabilities. "
            "Predict with it yourself, and give the table to `fairdisco audit`."
        )
    return config.get("problem_type") == "multi_label_classification" and outputs > 1


def _create_timm(folder: Path, config: dict[str, Any], cfg: dict[str, Any]) -> Any:
    architecture, arguments = config["architecture"], config.get("model_args") or {}
    if not timm.is_model(architecture) or architecture.startswith("fairdisco_"):
        raise FairDiscoError(f"timm has no architecture {architecture!r}. Upgrade timm, or check its config.")
    # Where its counts of classes differ, timm would put a random classifier in without a word.
    stated = (part.get("num_classes") for part in (config, cfg, arguments))
    counts = {"num_classes": count} if (count := next(filter(None, stated), None)) else {}
    build = partial(timm.create_model, f"local-dir:{folder}")
    guards.check_arguments(build, arguments | counts)
    # With pretrained=True, timm lets some networks keep random tensors, and fetches the stems of others.
    net, tensors = build(pretrained=False, **counts), guards.read_timm_tensors(folder)
    if adapt := getattr(sys.modules[type(net).__module__], "checkpoint_filter_fn", None):
        tensors = adapt(tensors, net)
    net.load_state_dict(tensors)
    return net


def load_timm(folder: Path, config: dict[str, Any]) -> StockClassifier:
    architecture, cfg = config["architecture"], config.get("pretrained_cfg") or config  # Early ones are flat.
    net = _create_timm(folder, config, cfg)
    names = config.get("label_names") or cfg.get("label_names") or cfg.get("labels") or {}
    # One logit may come with both its classes, of which the second is the one that it scores.
    counts_allowed = (1, 2) if net.num_classes == 1 else (net.num_classes,)
    if isinstance(names, dict):
        count = len(names) if len(names) in counts_allowed else net.num_classes
        names = [names.get(str(index), f"LABEL_{index}") for index in range(count)]
    if len(names) not in counts_allowed:
        raise FairDiscoError(
            f"It has {net.num_classes} outputs and {len(names)} label_names. Mend its config."
        )
    if len(names) > net.num_classes:
        log.warning("Its one logit is read as the score of %r, the second of its two labels.", names[1])
    data = timm.data.resolve_model_data_config(net)
    _, height, width = data["input_size"]
    check_side(max(height, width) / data["crop_pct"])
    transform = timm.data.create_transform(**data, normalize=False)
    geometry = {name: value for name, value in data.items() if name not in ("mean", "std")}
    mean, std = torch.tensor(data["mean"]), torch.tensor(data["std"])
    framing = StockFraming(name_framing("timm", geometry), (height, width, 3), transform)
    sigmoid = asks_for_sigmoid(config, net.num_classes)
    preprocessing = Preprocessing(framing, -mean / std, (1 - mean) / std)
    return StockClassifier(net.eval(), architecture, list(map(str, names)), preprocessing, sigmoid)


def _load_processor(folder: Path) -> Any:
    """Load the image processor, also where it has the name that transformers has since given up."""
    import transformers

    stored, _ = transformers.ImageProcessingMixin.get_image_processor_dict(folder)
    family, old_name, rest = str(stored.get("image_processor_type")).partition("FeatureExtractor")
    if old_name and not rest and (renamed := getattr(transformers, f"{family}ImageProcessor", None)):
        return renamed.from_pretrained(folder)
    return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)


def load_transformers(folder: Path, config: dict[str, Any]) -> StockClassifier:
    require_extra("transformers", "transformers")
    import transformers

    kind = config["model_type"]
    classifiers = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    if kind not in transformers.CONFIG_MAPPING or transformers.CONFIG_MAPPING[kind] not in classifiers:
        raise FairDiscoError(
            f"transformers has no image classifier of type {kind!r}, and code that comes with a checkpoint "
            "is never run. Upgrade transformers, or choose another model."
        )
    settings = transformers.AutoConfig.for_model(**_drop_steering(config))
    family = classifiers[type(settings)]
    options = family if isinstance(family, tuple) else (family,)
    architecture = next((o for o in options if o.__name__ in (settings.architectures or ())), options[0])
    guards.check_parameters(lambda: architecture(settings))
    net, report = architecture.from_pretrained(
        None,
        config=settings,
        state_dict=guards.read_tensors(*guards.find_weight_files(folder)),
        dtype=torch.float32,
        output_loading_info=True,
    )
    if missing := report["missing_keys"]:
        raise FairDiscoError(f"Its weights lack {listing(sorted(missing), 3)}. Give a trained classifier.")
    names = [str(settings.id2label[index]) for index in range(settings.num_labels)]
    return StockClassifier(
        net.eval(), kind, names, read_processor(folder), asks_for_sigmoid(config, len(names))
    )


def read_processor(folder: Path) -> Preprocessing:
    """Read a transformers image processor."""
    require_extra("transformers", "transformers")
    processor = _load_processor(folder)
    described = json.loads(processor.to_json_string())
    for size in filter(None, (described.get("size"), described.get("crop_size"))):
        check_side(max(filter(None, size.values())))
    whole = partial(_process, processor)
    frame = partial(whole, do_rescale=False, do_normalize=False, include_top=False)
    black, white = (whole(Image.new("RGB", (64, 64), colour)) for colour in ("black", "white"))
    _, height, width = black.shape
    centre = (slice(None), height // 2, width // 2)
    framing = StockFraming(name_framing("transformers", described), (height, width, 3), frame)
    preprocessing = Preprocessing(framing, black[centre], white[centre])

    # The cache splits the preprocessing in two. Prove that the halves make the whole.
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 120, 3), dtype=np.uint8))
    expected, one_level = whole(noise), (white - black).abs().max().item() / 255
    if expected.shape != black.shape or not torch.allclose(
        preprocessing.scale(torch.from_numpy(framing(noise))).permute(2, 0, 1), expected, atol=one_level
    ):
        raise FairDiscoError(
            "Its image processor gives no fixed size, or does more than resize, crop and normalise. "
            "Predict with it yourself, and give the table to `fairdisco audit`."
        )
    return preprocessing


def _process(processor: Any, image: Image.Image, **options: bool) -> torch.Tensor:
    options = {name: value for name, value in options.items() if hasattr(processor, name)}
    return processor(image, return_tensors="pt", **options)["pixel_values"][0].float()


def _drop_steering(config: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _drop_steering(value) if isinstance(value, dict) else value
        for name, value in config.items()
        if not name.startswith(_STEERING)
    }


def check_side(pixels: float) -> None:
    if pixels > _LARGEST_SIDE:
        raise FairDiscoError(f"It scales images to {pixels:,.0f} pixels; the limit is {_LARGEST_SIDE:,}.")


def name_framing(library: str, settings: dict[str, Any]) -> str:
    return f"{library}-{hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]}"
