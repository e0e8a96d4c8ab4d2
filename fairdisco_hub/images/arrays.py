"""Arrays and tensors as pictures. A shape or a range that could mean two things is refused."""

from typing import Any

import numpy as np
from PIL import Image

from fairdisco_hub.errors import FairDiscoError


def _is_tensor(source: object) -> bool:
    """Without importing torch, which an exported model does not need."""
    return hasattr(source, "is_floating_point")


def holds_pixels(source: object) -> bool:
    """An array of paths does not."""
    return _is_tensor(source) or (isinstance(source, np.ndarray) and source.dtype.kind in "buif")


def pictures_in(pixels: Any) -> list[Image.Image]:
    """One picture (H, W), (H, W, C) or (C, H, W), or a batch of either of the last two, in RGB order."""
    if _is_tensor(pixels):
        pixels = (pixels.detach().cpu().float() if pixels.is_floating_point() else pixels.cpu()).numpy()
    shape = pixels.shape
    if pixels.ndim == 4 and not len(pixels):
        return []
    batch = {2: pixels[None, ..., None], 3: pixels[None], 4: pixels}.get(pixels.ndim)
    first, last = (
        (batch.shape[1] in (1, 3), batch.shape[3] in (1, 3, 4)) if batch is not None else (False, False)
    )
    if batch is None or not batch.size or first == last:
        raise FairDiscoError(
            f"The shape {shape} does not tell which axis holds the colours. Give (H, W, 3) or (3, H, W), "
            "a batch or a list of those, or PIL images."
        )
    batch = _eight_bits(np.moveaxis(batch, 1, 3) if first else batch)
    return [Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture) for picture in batch]


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    # Resizing leaves floats a rounding error outside their range.
    if pixels.dtype.kind == "f" and low >= -1e-3 and high <= 1 + 1e-3:
        return (pixels.astype(np.float32) * 255).round().astype(np.uint8)
    if pixels.dtype != np.uint16 and low >= 0 and 1 < high <= 255 and np.array_equal(pixels, pixels.round()):
        return pixels.astype(np.uint8)
    raise FairDiscoError(
        f"These {pixels.dtype} values run from {low:.3g} to {high:.3g}, so their scale is unknown. Give "
        "uint8, or floats from 0 to 1. For a batch that is normalised already, call model(batch)."
    )
