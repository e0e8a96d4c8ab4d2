"""A saliency map drawn beside the part of the photograph that the model saw."""

import io

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

OVERLAY_MARK = rb"fairdisco-hub saliency map"
_SMALLEST_SIDE = 320
_CAPTION_HEIGHT = 24
_DIMMEST = 0.25
# Cyan is no colour of skin, so the map cannot be taken for part of the lesion.
_TINT, _STRONGEST_TINT = np.array([0, 255, 255]), 0.45


def draw_overlay(view: np.ndarray, saliency: np.ndarray, label: str) -> bytes:
    """Draw the view, uint8 (size, size, 3), beside itself lit by the map, (size, size) in 0 to 1."""
    weight = saliency[..., None]
    lit = view * (_DIMMEST + (1 - _DIMMEST) * weight)
    lit += (_TINT - lit) * _STRONGEST_TINT * weight
    side = max(len(view), _SMALLEST_SIDE)
    both = Image.new("RGB", (2 * side, side + _CAPTION_HEIGHT))
    for place, pixels in enumerate((view, lit.round().astype(np.uint8))):
        both.paste(Image.fromarray(pixels).resize((side, side)), (place * side, 0))
    caption = f"The bright parts speak for the class {label}. This is no diagnosis."
    ImageDraw.Draw(both).text((6, side + 4), " ".join(caption.split()), font_size=14)
    notes, encoded = PngInfo(), io.BytesIO()
    notes.add_text("Software", OVERLAY_MARK.decode())
    notes.add_itxt("Description", caption)
    both.save(encoded, "PNG", pnginfo=notes)
    return encoded.getvalue()
