"""Near-copies, found by embedding, as the pairs of a `duplicates.csv`."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd
from PIL import Image

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.cache import ImageCache, map_on_every_core

# A window's pattern is its 12 x 12 lowest cosine frequencies in grey, at length 1. The transform is linear
# and separable, so two matrix products give the patterns of every window at once.

FREQUENCIES = 12
_STEP = 1 / 28
_MOST_STEPS_CROPPED = 7  # A quarter of the width, and a quarter of the height.
_ORDERS = np.arange(FREQUENCIES, dtype=np.float32)
# Coarse shading is strong, and alike in unrelated photographs, so finer frequencies weigh more.
_WEIGHTS = np.hypot(_ORDERS[:, None], _ORDERS).ravel()
_MIRROR = np.tile((-1) ** _ORDERS, FREQUENCIES)


def compute_whole_pattern(pixels: np.ndarray) -> np.ndarray:
    """Turn uint8 [side, side, 3] into float32 [FREQUENCIES ** 2]."""
    return _compute_patterns(pixels, 0)[0]


def correlate_windows(pixels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Find the cosine of each whole pattern in `others` [k, d], mirrored or not, with the likest window."""
    windows = _compute_patterns(pixels, _MOST_STEPS_CROPPED)
    return np.maximum(windows @ others.T, windows @ (others * _MIRROR).T).max(axis=0)


def _compute_patterns(pixels: np.ndarray, steps: int) -> np.ndarray:
    grey = pixels.astype(np.float32) @ np.full(3, 1 / 3, dtype=np.float32)
    basis = _build_basis(len(grey), steps)
    spans = len(basis) // FREQUENCIES
    spectra = (basis @ (grey - grey.mean()) @ basis.T).reshape(spans, FREQUENCIES, spans, FREQUENCIES)
    patterns = spectra.transpose(0, 2, 1, 3).reshape(spans**2, -1) * _WEIGHTS
    # The root keeps a few strong terms, such as a dark frame's, from deciding alone.
    patterns = np.copysign(np.sqrt(np.abs(patterns)), patterns)
    return patterns / (np.linalg.norm(patterns, axis=1, keepdims=True) + 1e-3)


@cache
def _build_basis(side: int, steps: int) -> np.ndarray:
    """Build [spans * FREQUENCIES, side]: cosines over each span that has lost at most `steps` in all."""
    centres = (np.arange(side) + 0.5) / side
    rows = []
    for before in range(steps + 1):
        for after in range(steps + 1 - before):
            within = (centres - before * _STEP) / (1 - (before + after) * _STEP)
            rows.append(np.cos(np.pi * _ORDERS[:, None] * within) * ((within > 0) & (within < 1)))
    return np.concatenate(rows).astype(np.float32)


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
    """Compute float32 [n, WIDTH], once: the class token of each cached image, at length 1."""
    from fairdisco_hub.models.features import Features, name_folder  # It imports torch.

    folder = name_folder({"backbone": BACKBONE, "framing": WholePicture.key})
    features, everything = Features(folder, list(contents), (WIDTH,)), np.arange(len(contents))
    if len(missing := features.find_missing(everything)):
        features.fill(missing, cache, _build_embedder(device), _BATCH)
    vectors = features.read(everything)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _build_embedder(device_name: str | None) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    from fairdisco_hub.models.backbones.building import create_backbone, describe_backbone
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
    source = describe_backbone(BACKBONE)
    mean, std = (torch.tensor(values, device=device) for values in (source.mean, source.std))

    @torch.inference_mode()
    def tokens(pixels: np.ndarray) -> np.ndarray:
        batch = (torch.from_numpy(pixels).to(device) / 255 - mean) / std
        return net(batch.permute(0, 3, 1, 2)).cpu().numpy()

    return tokens


# The embedding gives each image its nearest neighbours. A neighbour is a near-copy if it is very near (the
# same lesion photographed again, or a look-alike), or if it lines up with a window of the image (a crop).

NEIGHBOURS = 10
LEAST_COSINE = 0.94
LEAST_ALIGNMENT = 0.85
COLUMNS = ["a", "b", "cosine", "alignment", "match", "labels_differ", "groups_differ"]
COLUMNS += ["label_a", "label_b", "group_a", "group_b"]


def find_duplicates(
    rows: pd.DataFrame, *, exact_only: bool = False, device: str | None = None
) -> pd.DataFrame:
    """Find the pairs among a source's readable images, nearest first.

    Identical files are each paired with the first of them, which stands for them among the near-copies.
    """
    cache = ImageCache(None if exact_only else WholePicture())
    rows = rows[rows["path"].notna()].sort_values("id")
    rows = rows.assign(content=[image.content for image in cache.fill(rows["path"].tolist())])
    rows = rows[rows["content"] != ""].reset_index(drop=True)
    first = rows.index.to_series().groupby(rows["content"]).transform("first").to_numpy()
    copies, originals = np.flatnonzero(first != rows.index), np.unique(first)
    found = [
        pd.DataFrame({"a": first[copies], "b": copies, "cosine": 1.0, "alignment": 1.0, "match": "exact"})
    ]
    if not exact_only and len(originals) > 1:
        near = _find_near_copies(cache, rows["content"][originals].tolist(), device)
        found.append(near.assign(a=originals[near["a"]], b=originals[near["b"]], match="model-labelled"))
    pairs = pd.concat(found).round(3).sort_values("cosine", ascending=False, kind="stable", ignore_index=True)
    for side in "ab":
        named = rows.iloc[pairs[side]].reset_index(drop=True)
        pairs[[side, f"label_{side}", f"group_{side}"]] = named[["id", "label", "group"]]
    both_known = pairs["group_a"].notna() & pairs["group_b"].notna()
    pairs["labels_differ"] = pairs["label_a"] != pairs["label_b"]
    pairs["groups_differ"] = both_known & (pairs["group_a"] != pairs["group_b"])
    return pairs[COLUMNS]


def find_nearest(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the positions and cosines, each [n, count], of the nearest others of unit `vectors` [n, d].

    scikit-learn takes the distances a block at a time, so memory does not grow with n squared.
    """
    from sklearn.neighbors import NearestNeighbors  # Here, since every `fairdisco data` imports this file.

    distances, positions = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(vectors).kneighbors()
    return positions, 1 - distances.astype(float) ** 2 / 2


def _find_near_copies(cache: ImageCache, contents: list[str], device: str | None) -> pd.DataFrame:
    """List columns `a` < `b` (positions in `contents`), `cosine` and `alignment`."""
    neighbours, cosines = find_nearest(embed(cache, contents, device), min(NEIGHBOURS, len(contents) - 1))
    images = np.arange(len(contents)).repeat(neighbours.shape[1])
    links = pd.DataFrame({"a": images, "b": neighbours.ravel(), "cosine": cosines.ravel()})
    # Either may be the crop, so every link is tried both ways.
    links = pd.concat([links, links.rename(columns={"a": "b", "b": "a"})])
    links = links.drop_duplicates(["a", "b"]).sort_values("a", ignore_index=True)
    partners = np.split(links["b"].to_numpy(), np.flatnonzero(np.diff(links["a"])) + 1)
    wholes = np.array([compute_whole_pattern(cache.read([content])[0]) for content in contents])

    def align(image: int) -> np.ndarray:
        return correlate_windows(cache.read([contents[image]])[0], wholes[partners[image]])

    links["alignment"] = np.concatenate(
        list(map_on_every_core("Aligning", align, range(len(contents)))), dtype=float
    )
    links[["a", "b"]] = np.sort(links[["a", "b"]], axis=1)
    pairs = links.groupby(["a", "b"], as_index=False).max()
    return pairs[(pairs["cosine"] > LEAST_COSINE) | (pairs["alignment"] > LEAST_ALIGNMENT)]
