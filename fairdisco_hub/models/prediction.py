"""Files, folders and PIL images to probabilities, a batch at a time."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.decoding import decode, image_files
from fairdisco_hub.models.network import Network
from fairdisco_hub.models.precision import autocast
from fairdisco_hub.tables import band_of, parse_group

log = logging.getLogger(__name__)

Picture = str | Path | Image.Image
DECODING_THREADS = 4  # Each may hold a photograph at full size.


@dataclass
class Answer:
    image: Path | Image.Image
    named: bool
    """Given directly, as against found in a folder."""
    probabilities: dict[str, float] = field(default_factory=dict)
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


def group_codes(model: Network, groups: Sequence[str | int] | None, count: int) -> torch.Tensor | None:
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
        name = parse_group(given)
        match = next((form for form in (given, name, name and band_of(name)) if form in known), None)
        if match is None:
            raise FairDiscoError(f"This model does not know the skin type {given!r}. Use: {listing(known)}.")
        codes.append(known.index(str(match)))
    return torch.tensor(codes, device=model.device)


def probabilities(
    model: Network, squares: np.ndarray, groups: Sequence[str] | None, precision: str
) -> np.ndarray:
    codes = group_codes(model, groups, len(squares))
    pixels = model.normalise(model.framing.test_view(torch.from_numpy(squares).to(model.device)))
    with evaluating(model), autocast(model.device, precision):
        return model(pixels, codes).float().softmax(dim=1).cpu().numpy()


def _expand(images: Picture | Iterable[Picture]) -> Iterator[Answer]:
    for source in [images] if isinstance(images, str | Path | Image.Image) else images:
        if isinstance(source, Image.Image):
            yield Answer(source, named=True)
        elif not isinstance(source, str | Path):
            raise FairDiscoError(f"Cannot classify a {type(source).__name__}. Give a path or a PIL image.")
        elif Path(source).is_dir():
            files = image_files(Path(source))
            if not files:
                raise FairDiscoError(f"There are no images in {source}. Check the path.")
            yield from (Answer(file, named=False) for file in files)
        elif Path(source).exists():
            yield Answer(Path(source), named=True)
        else:
            raise FairDiscoError(f"There is no file or folder at {source}. Check the path.")


def classify(
    model: Network,
    images: Picture | Iterable[Picture],
    skin_type: str | int | Sequence[str | int] | None,
    batch_size: int,
    precision: str,
) -> Iterator[Answer]:
    """An answer for every image, in order. An unreadable one carries its error."""
    if batch_size < 1:
        raise FairDiscoError("The batch size must be at least 1.")
    answers = list(_expand(images))
    given = [skin_type] * len(answers) if isinstance(skin_type, str | int | np.integer) else skin_type
    codes = group_codes(model, given, len(answers))

    def frame(answer: Answer) -> np.ndarray | None:
        try:
            return model.framing(decode(answer.image))
        except FairDiscoError as error:
            answer.error = error
            if not answer.named:
                log.warning("Skipped %s: %s", answer.image, error)
            return None

    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        for start in range(0, len(answers), batch_size):
            batch = answers[start : start + batch_size]
            framed = enumerate(pool.map(frame, batch), start)
            squares = {position: square for position, square in framed if square is not None}
            if squares:
                groups = None if codes is None else [model.group_names[codes[at]] for at in squares]
                rows = probabilities(model, np.stack(list(squares.values())), groups, precision)
                for position, row in zip(squares, rows.tolist(), strict=True):
                    answers[position].probabilities = dict(zip(model.label_names, row, strict=True))
            yield from batch
