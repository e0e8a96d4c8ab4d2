"""Files, folders, PIL images, arrays and tensors to probabilities or to z, a batch at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.decoding import decode, image_files
from fairdisco_hub.models.network import NO_GROUP, Network
from fairdisco_hub.models.pixels import Pixels, holds_pixels, pictures_in
from fairdisco_hub.models.precision import autocast, memory_format
from fairdisco_hub.tables import band_of, parse_group

log = logging.getLogger(__name__)

Picture = str | Path | Image.Image | Pixels
Pictures = Picture | Iterable[Picture]
SkinTypes = str | int | Sequence[str | int | None] | None
Compute = Callable[[Network, np.ndarray, Tensor | None, str], np.ndarray]
DECODING_THREADS = 4  # Each may hold a photograph at full size.


@dataclass
class Answer:
    image: Path | Image.Image
    named: bool
    """Given directly, as against found in a folder."""
    values: np.ndarray | None = None
    error: FairDiscoError | None = None


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients, leaving each submodule's mode as it was found."""
    training = [part for part in module.modules() if part.training]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


def group_codes(model: Network, groups: Sequence[Any] | None, count: int) -> Tensor | None:
    """Positions in the model's groups, for a model that takes them. Type 3 also matches the band 3-4."""
    if not model.needs_group:
        return None
    known = model.group_names
    if groups is None:
        raise FairDiscoError(
            f"This ATRB model needs the skin type ({listing(known)}). Pass --skin-type or skin_type=."
        )
    if len(groups) != count:
        raise FairDiscoError(f"There are {count} images and {len(groups)} skin types. Give one, or one each.")
    codes = []
    for given in groups:
        if pd.isna(given):
            codes.append(NO_GROUP)
            continue
        name = parse_group(given)
        match = next((form for form in (given, name, name and band_of(name)) if form in known), None)
        if match is None:
            raise FairDiscoError(f"This model does not know the skin type {given!r}. Use: {listing(known)}.")
        codes.append(known.index(str(match)))
    return torch.tensor(codes, device=model.device)


def probabilities(model: Network, squares: np.ndarray, codes: Tensor | None, precision: str) -> np.ndarray:
    with evaluating(model), autocast(model.device, precision):
        logits = model(_network_input(model, squares), codes).float()
    if logits.shape[1] == 1:  # A softmax against zero is the sigmoid.
        logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
    return logits.softmax(dim=1).cpu().numpy()


def representations(model: Network, squares: np.ndarray, codes: Tensor | None, precision: str) -> np.ndarray:
    with evaluating(model), autocast(model.device, precision):
        features = model.forward_features(_network_input(model, squares))
        return model.forward_head(features, pre_logits=True, groups=codes).float().cpu().numpy()


def _network_input(model: Network, squares: np.ndarray) -> Tensor:
    pixels = model.normalise(model.framing.test_view(torch.from_numpy(squares).to(model.device)))
    return pixels.to(next(model.parameters()).dtype).contiguous(memory_format=memory_format(model.device))


def _expand(images: Any) -> Iterator[Answer]:
    single = isinstance(images, str | bytes) or holds_pixels(images) or not isinstance(images, Iterable)
    for source in [images] if single else images:
        if isinstance(source, Image.Image):
            yield Answer(source, named=True)
        elif holds_pixels(source):
            yield from (Answer(picture, named=True) for picture in pictures_in(source))
        elif not isinstance(source, str | Path):
            raise FairDiscoError(
                f"Cannot classify a {type(source).__name__}. Give a path, a PIL image, an array or a tensor."
            )
        elif source == "":
            raise FairDiscoError(
                "An image's path is empty. Give a file or a folder; the working folder is '.'."
            )
        elif Path(source).is_dir():
            files = image_files(Path(source))
            if not files:
                raise FairDiscoError(f"There are no images in {source}. Check the path.")
            yield from (Answer(file, named=False) for file in files)
        elif Path(source).exists():
            yield Answer(Path(source), named=True)
        else:
            raise FairDiscoError(f"There is no file or folder at {source}. Check the path.")


def answers(
    compute: Compute, model: Network, images: Pictures, skin_type: SkinTypes, batch_size: int, precision: str
) -> Iterator[Answer]:
    """An answer for every image, in order. An unreadable one carries its error."""
    if batch_size < 1:
        raise FairDiscoError("The batch size must be at least 1.")
    found = list(_expand(images))
    given = [skin_type] * len(found) if isinstance(skin_type, str | int | np.integer) else skin_type
    codes = group_codes(model, given, len(found))

    def frame(answer: Answer) -> np.ndarray | None:
        try:
            return model.framing(decode(answer.image))
        except FairDiscoError as error:
            answer.error = error
            if not answer.named:
                log.warning("Skipped %s: %s", answer.image, error)
            return None

    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        for start in range(0, len(found), batch_size):
            batch = found[start : start + batch_size]
            framed = enumerate(pool.map(frame, batch), start)
            squares = {position: square for position, square in framed if square is not None}
            if squares:
                groups = None if codes is None else codes[list(squares)]
                rows = compute(model, np.stack(list(squares.values())), groups, precision)
                for position, row in zip(squares, rows, strict=True):
                    found[position].values = row
            yield from batch


def rows_of(found: Iterable[Answer]) -> Iterator[np.ndarray | None]:
    """None for an unreadable file in a folder. One that was named directly is an error."""
    for answer in found:
        if answer.error and answer.named:
            name = answer.image if isinstance(answer.image, Path) else "An image"
            raise FairDiscoError(f"{name} cannot be read: {answer.error}") from answer.error
        yield answer.values
