"""Images as unit vectors, in which a copy lies near its original."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import read_cached, slug, write_cached
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.progress import progress

BACKBONE = "facebook/dinov2-small"
WIDTH = 384
_SIDE = 112
_BATCH = 32


class WholePicture:
    """A `Scaler` that squeezes the whole picture into a square, so that nothing is cropped away."""

    key = f"whole-{_SIDE}-bicubic"
    shape = (_SIDE, _SIDE, 3)

    def __call__(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))


def embed(cache: ImageCache, contents: Sequence[str], device: str | None = None) -> np.ndarray:
    """float32 [n, WIDTH]: the class token of each cached image, at length 1. Each is computed once."""
    folder = cache.folder.with_name(f"{cache.folder.name}-{slug(BACKBONE)}")
    vectors = np.empty((len(contents), WIDTH), dtype=np.float32)
    entries = [folder / content[:2] / content for content in contents]
    new = []
    for position, entry in enumerate(entries):
        stored = read_cached(entry)
        if stored and len(stored) == vectors[position].nbytes:
            vectors[position] = np.frombuffer(stored, dtype=np.float32)
        else:
            new.append(position)
    if new:
        tokens = _class_tokens(device)
        with progress("Embedding", len(new)) as advance:
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                vectors[batch] = tokens(cache.read([contents[position] for position in batch]))
                for position in batch:
                    write_cached(entries[position], vectors[position].tobytes())
                advance(len(batch))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _class_tokens(device_name: str | None) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    from fairdisco_hub.models.backbones import create_backbone, describe_backbone
    from fairdisco_hub.models.precision import choose_device

    device = choose_device(device_name)
    try:
        net = create_backbone(BACKBONE, pretrained=True, num_classes=0, image_size=_SIDE)
    except FairDiscoError as error:
        raise FairDiscoError(
            f"Near-copies are found with {BACKBONE}, whose weights could not be downloaded. Check the "
            "connection, or look for exact copies alone with --exact-only."
        ) from error
    net.to(device).eval()
    about = describe_backbone(BACKBONE)
    mean, std = (torch.tensor(values, device=device) for values in (about.mean, about.std))

    @torch.inference_mode()
    def tokens(pixels: np.ndarray) -> np.ndarray:
        batch = (torch.from_numpy(pixels).to(device) / 255 - mean) / std
        return net(batch.permute(0, 3, 1, 2)).cpu().numpy()

    return tokens
