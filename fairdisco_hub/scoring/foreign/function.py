"""A user's function as a classifier. All that it returns is checked, and a fault names its photograph."""

import reprlib
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, cause_of, listing
from fairdisco_hub.models.network import name_probabilities
from fairdisco_hub.predictions.score_columns import sums_to_one

Function = Callable[[list[Image.Image]], Iterable[Mapping[str, Any] | None]]
"""PIL images in; for each, {class: probability} out, or None for no answer."""
_Answer = dict[str, float] | None
_FORM = "Return a list that has, for each image, {class: probability} or None for no answer."


class FunctionClassifier:
    framing = None
    """It gets whole photographs."""
    sigmoid = False

    def __init__(self, function: Function) -> None:
        self._function = function
        self._labels: list[str] = []
        self._previewed: dict[tuple[str, ...], list[_Answer]] = {}

    @property
    def classes(self) -> list[str]:
        """Those of its first answer, so there are none before that. One class gives two."""
        return name_probabilities(self._labels)

    def preview(self, names: list[str], images: list[Image.Image]) -> None:
        """Ask in order to learn the classes. The answers are kept, since each call may cost money."""
        self._previewed[tuple(names)] = self._ask(names, images)

    def probabilities(self, names: list[str], images: list[Image.Image]) -> np.ndarray:
        """Give [images, classes], with NaN where there is no answer."""
        answers = self._previewed.pop(tuple(names), None) or self._ask(names, images)
        rows = np.array([[one[label] if one else np.nan for label in self._labels] for one in answers])
        return np.hstack([1 - rows, rows]) if len(self._labels) == 1 else rows

    def _ask(self, names: list[str], images: list[Image.Image]) -> list[_Answer]:
        try:
            returned = self._call(images)
        except Exception as error:  # It is anyone's code.
            raise self._find_culprit(names, images, error) from error
        where = f"the {len(names)} images from {names[0]} on" if len(names) > 1 else names[0]
        if not isinstance(returned, list):
            raise FairDiscoError(f"For {where}, it returned {reprlib.repr(returned)}. {_FORM}")
        if len(returned) != len(names):
            raise FairDiscoError(f"For {where}, it returned a list of {len(returned):,}. {_FORM}")
        return list(map(self._check_answer, names, returned))

    def _call(self, images: list[Image.Image]) -> object:
        returned: object = self._function(list(images))
        is_several = isinstance(returned, Iterable) and not isinstance(returned, str | Mapping)
        return list(returned) if is_several else returned  # type: ignore[call-overload]

    def _find_culprit(self, names: list[str], images: list[Image.Image], error: Exception) -> FairDiscoError:
        if len(names) == 1:
            return FairDiscoError(f"It failed on {names[0]}, with {_describe_error(error)}.")
        for name, image in zip(names, images, strict=True):
            try:
                self._call([image])
            except Exception as alone:
                return self._find_culprit([name], [image], alone)
        return FairDiscoError(
            f"It failed on the {len(names)} images from {names[0]} on, with {_describe_error(error)}, and on "
            "none of them alone. If it needs images of one size or fewer at once, give batch_size=1."
        )

    def _check_answer(self, name: str, answer: object) -> _Answer:
        if answer is None or (isinstance(answer, Mapping) and not answer):
            return None
        if not isinstance(answer, Mapping):
            raise FairDiscoError(f"For {name}, it returned {reprlib.repr(answer)}. {_FORM}")
        if len(answer) > limits.CLASSES:
            raise FairDiscoError(
                f"For {name}, it gave {len(answer):,} classes; the limit is {limits.CLASSES:,}."
            )
        chances = {str(label): _read_probability(name, label, value) for label, value in answer.items()}
        self._labels = self._labels or list(chances)
        if differing := chances.keys() ^ set(self._labels):
            raise FairDiscoError(
                f"For {name}, its classes differ from its first answer's in {listing(sorted(differing))}. "
                "Give every class for every image."
            )
        if len(chances) > 1 and not sums_to_one(np.array([list(chances.values())]))[0]:
            raise FairDiscoError(
                f"For {name}, its probabilities add up to {sum(chances.values()):.3g}. Make that 1, "
                "as a softmax does, or give the one class that is looked for alone."
            )
        return chances


def _read_probability(name: str, label: object, value: Any) -> float:
    try:
        if not isinstance(value, str) and 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError, RuntimeError):  # Such as a tensor of several numbers.
        pass
    raise FairDiscoError(
        f"For {name}, it gave {label!r} the value {reprlib.repr(value)}, which is no probability. "
        "Give a number from 0 to 1, or None in place of the whole answer."
    )


def _describe_error(error: Exception) -> str:
    """Name the error, and the line of the function itself that led to it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    where = f" at line {frames[0].lineno} of {Path(frames[0].filename).name}" if frames else ""
    return f"{type(error).__name__}{where}: {cause_of(error).rstrip('.')}"
