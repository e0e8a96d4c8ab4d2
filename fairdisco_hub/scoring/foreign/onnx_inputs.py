"""How a stranger's ONNX file wants its images, from flags or from a preprocessor_config.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.transforms import CenterCrop, Compose, PILToTensor, Resize

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.models.guards import PREPROCESSOR, read_config
from fairdisco_hub.scoring.foreign.stock import (
    Preprocessing,
    StockFraming,
    check_side,
    name_framing,
    read_processor,
)

Numbers = float | str | Sequence[float]
"""One number or one for each of red, green and blue; as text, with commas between, and perhaps as 1/255."""
Sides = list[Any]
"""A height and a width, each None where it is not known."""
_PLAIN_KEYS = {
    *("do_resize", "size", "resample", "do_center_crop", "crop_size", "do_convert_rgb"),
    *("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"),
}
_BILINEAR = 2


@dataclass(frozen=True)
class OnnxOptions:
    """What a user says of a file that does not describe itself. None is not said."""

    classes: str | Sequence[str] | None = None
    size: int | None = None
    resize: int | None = None
    mean: Numbers | None = None
    std: Numbers | None = None

    @property
    def given(self) -> list[str]:
        return [f"--onnx-{name}" for name, value in vars(self).items() if value is not None]


@dataclass(frozen=True)
class Instructions:
    """What is known of a file's input, under the keys of a preprocessor_config.json."""

    stated: dict[str, Any]
    fixed: Sides
    """By the file itself."""
    processor: Path | None = None
    """The config's folder, where it names an image processor, which may do more than its keys say."""

    def list_lacking(self) -> list[str]:
        if self.processor:
            return []
        lacking = ["size"] if None in self._sides else []
        if self.stated.get("do_normalize", True):
            lacking += [name for name in ("mean", "std") if self.stated.get(f"image_{name}") is None]
        return [f"its {name} (--onnx-{name}, or a {PREPROCESSOR} beside it)" for name in lacking]

    def follow(self) -> tuple[Preprocessing, str]:
        """Build the preprocessing, and say what it does."""
        if self.processor:
            return read_processor(self.processor), f"Images are prepared as its {PREPROCESSOR} says."
        (framing, framed), (black, white, scaled) = self._build_framing(), self._build_scaling()
        return Preprocessing(framing, black, white), f"Images are {framed}, as {scaled}."

    @property
    def _crop(self) -> Any:
        return self.stated.get("crop_size") if self.stated.get("do_center_crop", True) else None

    @property
    def _sides(self) -> Sides:
        candidates = _read_sides(self._crop), _read_sides(self.stated.get("size"))
        return next((sides for sides in candidates if None not in sides), self.fixed)

    def _build_framing(self) -> tuple[StockFraming, str]:
        size, sides = self.stated.get("size"), self._sides
        # As in transformers' older configs, one number before a crop is the short side.
        short = size.get("shortest_edge") if isinstance(size, dict) else size if self._crop else None
        scaled = sides if size is None else _read_sides(size) if short is None else [short]
        if None in scaled or not 0 < min(sides) <= min(scaled):
            raise FairDiscoError("Its size must be above 0, and at most that to which images are scaled.")
        check_side(max(*scaled, *sides))
        resample = self.stated.get("resample", _BILINEAR)
        key = name_framing("onnx", {"resize": scaled, "crop": sides, "resample": resample})
        transform = Compose([Resize(scaled, resample), CenterCrop(sides), PILToTensor()])
        how = (
            "squeezed whole" if scaled == sides else f"scaled to {min(scaled)} on the short side and cropped"
        )
        return StockFraming(key, (sides[0], sides[1], 3), transform), f"{how} to {sides[0]} by {sides[1]}"

    def _build_scaling(self) -> tuple[torch.Tensor, torch.Tensor, str]:
        """Give what black and white become."""
        stated = self.stated
        top = 255 * (stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 1)
        mean, std, how = np.zeros(3), np.ones(3), f"RGB from 0 to {top:g}"
        if stated.get("do_normalize", True):
            mean, std = (_read_numbers(stated[f"image_{name}"], name) for name in ("mean", "std"))
            how += f", less {mean.round(4).tolist()} and over {std.round(4).tolist()}"
        if not (std > 0).all():
            raise FairDiscoError("Its std must be above 0. Mend --onnx-std.")
        return torch.tensor(-mean / std).float(), torch.tensor((top - mean) / std).float(), how


def gather_instructions(
    options: OnnxOptions, folder: Path | None, fixed: Sides, *, takes_bytes: bool
) -> Instructions:
    """Read the config in `folder`, unless a flag for the preprocessing sets it aside."""
    stated: dict[str, Any] = {"image_mean": options.mean, "image_std": options.std, "size": options.size}
    if options.resize is not None:
        stated |= {"size": {"shortest_edge": options.resize}, "crop_size": options.size}
    if folder and all(value is None for value in stated.values()):
        stated = read_config(folder, PREPROCESSOR)
        if {"image_processor_type", "feature_extractor_type"} & stated.keys():
            return Instructions(stated, fixed, folder)
        if others := stated.keys() - _PLAIN_KEYS:
            raise FairDiscoError(
                f"Its {PREPROCESSOR} has {listing(sorted(others))}, and no image_processor_type that says "
                "what is meant. Add that, or give --onnx-mean and the other flags."
            )
    if takes_bytes:
        if options.mean is not None or options.std is not None:
            raise FairDiscoError(
                "It takes bytes, and scales them itself. Leave out --onnx-mean and --onnx-std."
            )
        stated |= {"do_normalize": False, "do_rescale": False}
    return Instructions(stated, fixed)


def _read_sides(size: Any) -> Sides:
    return [size.get("height"), size.get("width")] if isinstance(size, dict) else [size, size]


def _read_numbers(given: Numbers, name: str) -> np.ndarray:
    try:
        numbers = [float(Fraction(part)) for part in given.split(",")] if isinstance(given, str) else given
        return np.broadcast_to(np.asarray(numbers, float), 3)
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise FairDiscoError(
            f"Its {name} is {given!r}. Give --onnx-{name} one number or three, such as 0.5,0.5,0.5."
        ) from error
