"""What a model said of each test image, stored beside its record with no ids.

The rows are in id order, so two records with one test digest line up row by row. That is all a
paired test needs, and a leaderboard can be built with no dataset at hand.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit, logit

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import write_file
from fairdisco_hub.records.strict import Strict
from fairdisco_hub.tables.diagnoses import KINDS, sort_diagnoses

OUTCOMES_SUFFIX = ".outcomes"
OUTCOMES_MARK = rb'\A\{\s*"format":\s*[12],\s*"n":'
NO_ANSWER = "no_answer"
"""The column that is 1 where the model declined a row. Such a row still has a prediction and a score."""
_LOWEST_CODE = -1
_LARGEST_LOGIT, _STEPS_A_LOGIT = 16, 256
_FEWEST_TO_NAME = 5


@dataclass(frozen=True)
class Outcomes:
    """Integer codes, each of shape [n], into `classes`, `groups` and `diagnoses`. -1 is unknown."""

    classes: list[str]
    groups: list[str]
    label: np.ndarray
    group: np.ndarray
    prediction: np.ndarray
    patient: np.ndarray | None = None
    score: np.ndarray | None = None
    """The probability of the audit's positive class. Format 1 rounded its logit to 1/256."""
    diagnoses: list[str] = field(default_factory=list)
    diagnosis: np.ndarray | None = None
    no_answer: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.label)

    def name_diagnoses(self) -> pd.Series | None:
        """Give each row's diagnosis, with "" where it is unknown."""
        return None if self.diagnosis is None else pd.Series(np.array([*self.diagnoses, ""])[self.diagnosis])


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
    rounded_score: str | None = None
    """In place of `score`, where the scores are as format 1 rounded them."""
    diagnoses: list[str] | None = None
    diagnosis: str | None = None
    no_answer: str | None = None


def outcomes_path(record_path: Path) -> Path:
    return record_path.with_suffix(OUTCOMES_SUFFIX)


def encode_patients(patients: pd.Series) -> np.ndarray:
    """Number the patients from 0. A row with no patient is a patient of its own."""
    codes, named = patients.mask(patients == "").factorize()
    return np.where(codes < 0, len(named) + np.cumsum(codes < 0) - 1, codes)


def encode_diagnoses(rows: pd.DataFrame) -> tuple[list[str], np.ndarray | None]:
    """Code the rows' diagnoses. A rare name that is no shared kind may identify someone, and is left out."""
    if "diagnosis" not in rows:
        return [], None
    people = encode_patients(rows["patient"]) if "patient" in rows else np.arange(len(rows))
    sizes = pd.Series(people).groupby(rows["diagnosis"].to_numpy()).nunique().drop("", errors="ignore")
    names = sort_diagnoses(sizes.index[sizes.index.isin(KINDS) | (sizes >= _FEWEST_TO_NAME)])
    return names, pd.Index(names).get_indexer(rows["diagnosis"]) if names else None


def write_outcomes(
    record_path: Path,
    rows: pd.DataFrame,
    predictions: Sequence[str],
    classes: Sequence[str],
    groups: Sequence[str],
    scores: np.ndarray | None = None,
) -> None:
    """Store the test `rows` (id, label, group, perhaps patient and diagnosis) with their predictions.

    `scores` is each row's probability of the audit's positive class.
    """
    ids = [str(name) for name in rows["id"]]
    order = sorted(range(len(ids)), key=ids.__getitem__)
    ordered = rows.assign(prediction=list(predictions)).iloc[order]
    names = [*classes, *sorted({*ordered["label"], *ordered["prediction"]} - set(classes))]
    diagnoses, diagnosis = encode_diagnoses(ordered)
    outcomes = Outcomes(
        names,
        list(groups),
        label=pd.Index(names).get_indexer(ordered["label"]),
        group=pd.Index(groups, dtype=object).get_indexer(ordered["group"]),
        prediction=pd.Index(names).get_indexer(ordered["prediction"]),
        patient=encode_patients(ordered["patient"]) if "patient" in ordered else None,
        score=None if scores is None else np.asarray(scores, dtype="<f8")[order],
        diagnoses=diagnoses,
        diagnosis=diagnosis,
        no_answer=ordered[NO_ANSWER].to_numpy() if NO_ANSWER in ordered else None,
    )
    store_outcomes(record_path, outcomes)


def store_outcomes(record_path: Path, outcomes: Outcomes) -> None:
    """Store outcomes that are already coded, so that `read_outcomes` gives exactly them."""
    stored = _Stored(
        format=2,
        n=len(outcomes),
        classes=outcomes.classes,
        groups=outcomes.groups,
        label=_pack(outcomes.label),
        group=_pack(outcomes.group),
        prediction=_pack(outcomes.prediction),
        patient=None if outcomes.patient is None else _pack(outcomes.patient),
        diagnoses=outcomes.diagnoses or None,
        diagnosis=None if outcomes.diagnosis is None else _pack(outcomes.diagnosis),
        no_answer=None if outcomes.no_answer is None else _pack(outcomes.no_answer),
        **({} if outcomes.score is None else _pack_scores(outcomes.score)),
    )
    write_file(outcomes_path(record_path), stored.model_dump_json(exclude_none=True) + "\n")


def read_outcomes(record_path: Path) -> Outcomes:
    path = outcomes_path(record_path)
    if not path.is_file():
        raise FairDiscoError(
            f"{record_path} has no {path.name} beside it. Copy the two together, or score the model again."
        )
    stored = _Stored.read_file(path, "file of outcomes", "Score the model again.")
    n, classes, diagnoses = stored.n, range(len(stored.classes)), stored.diagnoses or []
    named = range(_LOWEST_CODE, len(diagnoses))
    try:
        return Outcomes(
            stored.classes,
            stored.groups,
            label=_unpack(stored.label, n, classes),
            group=_unpack(stored.group, n, range(_LOWEST_CODE, len(stored.groups))),
            prediction=_unpack(stored.prediction, n, classes),
            patient=None if stored.patient is None else _unpack(stored.patient, n, range(n)),
            score=_unpack_scores(stored),
            diagnoses=diagnoses,
            diagnosis=None if stored.diagnosis is None else _unpack(stored.diagnosis, n, named),
            no_answer=None if stored.no_answer is None else _unpack(stored.no_answer, n, range(2)),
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


def _pack_scores(scores: np.ndarray) -> dict[str, str]:
    """Give the field that holds the scores exactly. Rounded ones take a fifth of the room as steps."""
    logits = logit(scores.clip(0, 1)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    steps = np.rint((logits + _LARGEST_LOGIT) * _STEPS_A_LOGIT)
    if np.array_equal(_score_steps(steps), scores):
        return {"rounded_score": _pack(steps)}
    return {"score": _pack_numbers(scores)}


def _score_steps(steps: np.ndarray) -> np.ndarray:
    return expit(steps / _STEPS_A_LOGIT - _LARGEST_LOGIT)


def _unpack_scores(stored: _Stored) -> np.ndarray | None:
    if (rounded := stored.score if stored.format == 1 else stored.rounded_score) is not None:
        return _score_steps(_unpack(rounded, stored.n, range(2 * _LARGEST_LOGIT * _STEPS_A_LOGIT + 1)))
    if stored.score is None:
        return None
    scores = _unpack_numbers(stored.score, stored.n, "<f8")
    if not ((scores >= 0) & (scores <= 1 + 1e-6)).all():
        raise ValueError("a score is not a probability")
    return scores
