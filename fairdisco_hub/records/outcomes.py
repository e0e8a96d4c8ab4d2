"""What a model said of each test image, stored beside its record with no ids.

The rows are in id order, so two records with one test digest line up row by row. That is all a
paired test needs, and a leaderboard can be built with no dataset at hand.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import write_file
from fairdisco_hub.records.strict import Strict

OUTCOMES_SUFFIX = ".outcomes"
OUTCOMES_MARK = rb'\A\{\s*"format":\s*[12],\s*"n":'
_LOWEST_CODE = -1
_LARGEST_LOGIT, _STEPS_A_LOGIT = 16, 256


@dataclass(frozen=True)
class Outcomes:
    """Integer codes, each of shape [n], into `classes` and `groups`. An unknown group is -1."""

    classes: list[str]
    groups: list[str]
    label: np.ndarray
    group: np.ndarray
    prediction: np.ndarray
    patient: np.ndarray | None = None
    score: np.ndarray | None = None
    """The probability of the audit's positive class. Format 1 rounded its logit to 1/256."""

    def __len__(self) -> int:
        return len(self.label)


class _Stored(Strict):
    format: Literal[1, 2]
    n: int = Field(ge=1, le=limits.TABLE_ROWS)
    classes: list[str] = Field(min_length=1)
    groups: list[str]
    label: str
    group: str
    prediction: str
    patient: str | None = None
    score: str | None = None


def outcomes_path(record_path: Path) -> Path:
    return record_path.with_suffix(OUTCOMES_SUFFIX)


def encode_patients(patients: pd.Series) -> np.ndarray:
    """Number the patients from 0. A row with no patient is a patient of its own."""
    codes, named = patients.mask(patients == "").factorize()
    return np.where(codes < 0, len(named) + np.cumsum(codes < 0) - 1, codes)


def write_outcomes(
    record_path: Path,
    rows: pd.DataFrame,
    predictions: Sequence[str],
    classes: Sequence[str],
    groups: Sequence[str],
    scores: np.ndarray | None = None,
) -> None:
    """Store the test `rows` (id, label, group and perhaps patient) with the class predicted for each.

    `scores` is each row's probability of the audit's positive class.
    """
    ids = [str(name) for name in rows["id"]]
    order = sorted(range(len(ids)), key=ids.__getitem__)
    ordered = rows.assign(prediction=list(predictions)).iloc[order]
    names = [*classes, *sorted({*ordered["label"], *ordered["prediction"]} - set(classes))]
    stored = _Stored(
        format=2,
        n=len(ordered),
        classes=names,
        groups=list(groups),
        label=_pack(pd.Index(names).get_indexer(ordered["label"])),
        group=_pack(pd.Index(groups, dtype=object).get_indexer(ordered["group"])),
        prediction=_pack(pd.Index(names).get_indexer(ordered["prediction"])),
        patient=_pack(encode_patients(ordered["patient"])) if "patient" in ordered else None,
        score=None if scores is None else _pack_numbers(np.asarray(scores, dtype="<f8")[order]),
    )
    write_file(outcomes_path(record_path), stored.model_dump_json(exclude_none=True) + "\n")


def read_outcomes(record_path: Path) -> Outcomes:
    path = outcomes_path(record_path)
    if not path.is_file():
        raise FairDiscoError(
            f"{record_path} has no {path.name} beside it. Copy the two together, or score the model again."
        )
    stored = _Stored.read_file(path, "file of outcomes", "Score the model again.")
    n, classes = stored.n, range(len(stored.classes))
    try:
        return Outcomes(
            stored.classes,
            stored.groups,
            label=_unpack(stored.label, n, classes),
            group=_unpack(stored.group, n, range(_LOWEST_CODE, len(stored.groups))),
            prediction=_unpack(stored.prediction, n, classes),
            patient=None if stored.patient is None else _unpack(stored.patient, n, range(n)),
            score=None if stored.score is None else _unpack_scores(stored.score, n, stored.format),
        )
    except (ValueError, zlib.error) as error:
        raise FairDiscoError(f"{path} is damaged ({error}). Score the model again.") from error


def _pack_numbers(numbers: np.ndarray) -> str:
    """Compress the bytes one plane after another, since planes that seldom vary cost almost nothing."""
    planes = numbers.view(np.uint8).reshape(len(numbers), -1).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 9)).decode()


def _unpack_numbers(text: str, n: int, dtype: str) -> np.ndarray:
    width = np.dtype(dtype).itemsize
    raw = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), width * n + 1)
    if len(raw) != width * n:
        raise ValueError(f"a column does not hold {n} rows")
    return np.frombuffer(raw, np.uint8).reshape(width, n).T.copy().view(dtype).ravel()


def _pack(codes: np.ndarray) -> str:
    return _pack_numbers((codes - _LOWEST_CODE).astype("<i4"))


def _unpack(text: str, n: int, allowed: range) -> np.ndarray:
    codes = _unpack_numbers(text, n, "<i4").astype(np.int64) + _LOWEST_CODE
    if codes.min() < allowed.start or codes.max() >= allowed.stop:
        raise ValueError("a code is out of range")
    return codes


def _unpack_scores(text: str, n: int, version: int) -> np.ndarray:
    if version == 1:
        steps = _unpack(text, n, range(2 * _LARGEST_LOGIT * _STEPS_A_LOGIT + 1))
        return expit(steps / _STEPS_A_LOGIT - _LARGEST_LOGIT)
    scores = _unpack_numbers(text, n, "<f8")
    if not ((scores >= 0) & (scores <= 1 + 1e-6)).all():
        raise ValueError("a score is not a probability")
    return scores
