"""What a model answers about photographs, whichever runtime computes it. It imports no torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.images.inputs import Picture, Pictures, find_pictures, frame_batches
from fairdisco_hub.images.no_skin import draw_samples
from fairdisco_hub.models.answering.verdicts import Answer, Judge
from fairdisco_hub.records.model import Familiarity
from fairdisco_hub.records.operating_point import OperatingPoint

NO_GROUP = -1
"""The position of an unknown group."""
SkinTypes = str | int | Sequence[str | int | None] | None
Assess = Callable[[np.ndarray, np.ndarray | None], list[Answer]]
Value = TypeVar("Value")
Compute = Callable[[np.ndarray, np.ndarray | None], Sequence[Value] | np.ndarray]
"""From squares and their groups to a value for each."""


class LogitsAndZ(NamedTuple):
    logits: np.ndarray
    z: np.ndarray
    """What the check for unfamiliar pictures reads."""
    kinds: np.ndarray | None = None
    """The logits of the model's `kinds`, if it has any."""

    @property
    def probabilities(self) -> np.ndarray:
        return to_probabilities(self.logits)


def to_probabilities(logits: np.ndarray) -> np.ndarray:
    logits = logits.astype(float)  # In float32, confident answers would all be 1.
    if logits.shape[1] == 1:  # A softmax against zero is the sigmoid.
        logits = np.hstack([np.zeros_like(logits), logits])
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Predictor:
    if TYPE_CHECKING:

        @property
        def classes(self) -> list[str]: ...
        @property
        def kinds(self) -> list[str]: ...
        @property
        def group_names(self) -> list[str]: ...
        @property
        def needs_group(self) -> bool: ...
        @property
        def framing(self) -> Framing: ...
        @property
        def operating_point(self) -> OperatingPoint | None: ...
        @property
        def familiarity(self) -> Familiarity | None: ...

    def _outputs(self, squares: np.ndarray, codes: np.ndarray | None, precision: str) -> LogitsAndZ:
        """Run on uint8 squares (B, side, side, 3), with positions in `group_names` if it takes them."""
        raise NotImplementedError

    def predict(
        self,
        images: Pictures,
        *,
        skin_type: SkinTypes = None,
        batch_size: int = 32,
        precision: str = "fp32",
    ) -> list[dict[str, float]]:
        """Give each image's probability for each class.

        `images` are files, folders (in name order), PIL images, or RGB arrays and tensors of uint8 or of
        floats from 0 to 1. An unreadable file in a folder is logged and gives an empty dict; one named
        directly is an error. ATRB needs `skin_type`: one for all the images, or one for each.
        """

        def compute(squares: np.ndarray, codes: np.ndarray | None) -> list[dict[str, float]]:
            rows = self._outputs(squares, codes, precision).probabilities.tolist()
            return [dict(zip(self.classes, row, strict=True)) for row in rows]

        return [row or {} for row in self._each(compute, images, skin_type, batch_size)]

    def assess(
        self,
        images: Pictures,
        *,
        sensitivity: float | None = None,
        skin_type: SkinTypes = None,
        batch_size: int = 32,
        precision: str = "fp32",
    ) -> list[dict[str, Any]]:
        """Give each image's verdict, as `fairdisco predict --json` does. It takes what `predict` takes.

        Args:
            sensitivity: One of those that the model has thresholds for, usually 0.8, 0.9 and 0.95. A higher
                one misses fewer cancers and flags more benign lesions.

        Returns:
            For each image, a dict.

            - `verdict`: "flagged", "not flagged" or "no answer". It is None for a model with no operating
                point, where the name of the most probable class does not say whether it is malignant.
            - `reason`: why there is no answer, or no verdict.
            - `label`: the most probable class that agrees with the verdict; None with no answer.
            - `flagged_for`: "melanoma" where its threshold is reached, or else the class that is looked for.
            - `rule`: "operating point", at its `sensitivity`, or "most probable class" for a model with none.
            - `probabilities`, and `kinds` for a model that has them. They are empty for an unreadable file.
            - `above_threshold`, and `unfamiliar` for a picture unlike the training photographs. Each is None
                where the model cannot tell.
        """
        judge, pictures = self._judge(sensitivity), list(find_pictures(images))
        compute, answers = self._assessing(precision, sensitivity), []
        for picture, answer in answer_pictures(self, compute, pictures, skin_type, batch_size):
            picture.check()
            answers.append(answer or judge.decline(describe_unreadable(picture)))
        return answers

    def _judge(self, sensitivity: float | None = None) -> Judge:
        return Judge(self.classes, self.kinds, self.operating_point, sensitivity)

    def _probe_familiarity(self) -> Familiarity | None:
        """Give the check for unfamiliar pictures, unless it passes pictures that show no skin.

        A check is tried once, and keeps the outcome.
        """
        check = self.familiarity
        if check and check.tells_skin is None:
            squares = np.stack([self.framing(picture) for picture in draw_samples().values()])
            codes = np.full(len(squares), NO_GROUP) if self.needs_group else None
            refused = check.is_unfamiliar(self._outputs(squares, codes, "fp32").z)
            check.format, check.tells_skin = 2, bool(refused.all())
        return check if check and check.tells_skin else None

    def _assessing(self, precision: str, sensitivity: float | None = None) -> Assess:
        judge, familiarity = self._judge(sensitivity), self._probe_familiarity()

        def compute(squares: np.ndarray, codes: np.ndarray | None) -> list[Answer]:
            outputs = self._outputs(squares, codes, precision)
            chances, nothing = outputs.probabilities, [None] * len(squares)
            if not np.isfinite(chances).all():
                raise FairDiscoError("The model's output is not finite. Check its weights, or use fp32.")
            kinds = nothing if outputs.kinds is None else to_probabilities(outputs.kinds)
            unfamiliar = familiarity.is_unfamiliar(outputs.z).tolist() if familiarity else nothing
            return list(map(judge.answer, chances, kinds, unfamiliar))

        return compute

    def _each(
        self, compute: Compute[Value], images: Pictures, skin_type: SkinTypes, batch_size: int
    ) -> Iterator[Value | None]:
        pictures = list(find_pictures(images))
        for picture, value in answer_pictures(self, compute, pictures, skin_type, batch_size):
            picture.check()
            yield value


def describe_unreadable(picture: Picture) -> str:
    return f"The file cannot be read: {str(picture.error).rstrip('.')}."


def answer_pictures(
    model: Predictor, compute: Compute[Value], pictures: list[Picture], skin_type: SkinTypes, batch_size: int
) -> Iterator[tuple[Picture, Value | None]]:
    """Yield every picture in order, with what `compute` makes of it, or None if it is unreadable."""
    given = [skin_type] * len(pictures) if isinstance(skin_type, str | int | np.integer) else skin_type
    codes = encode_groups(model, given, len(pictures))
    for batch in frame_batches(pictures, model.framing, batch_size):
        squares = {position: square for position, square in batch.items() if square is not None}
        values: dict[int, Any] = {}
        if squares:
            rows = compute(np.stack(list(squares.values())), None if codes is None else codes[list(squares)])
            values = dict(zip(squares, rows, strict=True))
        yield from ((pictures[position], values.get(position)) for position in batch)


def encode_groups(model: Predictor, groups: Sequence[Any] | None, count: int) -> np.ndarray | None:
    """Find positions in the model's groups, if it takes them. Type 3 also matches the band 3-4."""
    if not model.needs_group:
        return None
    from pandas import isna  # Slow to import, and only ATRB needs it.

    from fairdisco_hub.tables import band_of, parse_group

    known = model.group_names
    if groups is None:
        raise FairDiscoError(
            f"This ATRB model needs the skin type ({listing(known)}). Pass --skin-type or skin_type=."
        )
    if len(groups) != count:
        raise FairDiscoError(f"There are {count} images and {len(groups)} skin types. Give one, or one each.")
    codes = []
    for given in groups:
        if isna(given):
            codes.append(NO_GROUP)
            continue
        name = parse_group(given)
        match = next((form for form in (given, name, name and band_of(name)) if form in known), None)
        if match is None:
            raise FairDiscoError(f"This model does not know the skin type {given!r}. Use: {listing(known)}.")
        codes.append(known.index(str(match)))
    return np.array(codes, np.int64)
