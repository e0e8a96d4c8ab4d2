"""From a model's probabilities to the one answer that a user acts on. It imports no torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.operating_point import MELANOMA, OperatingPoint

FLAGGED, NOT_FLAGGED, NO_ANSWER = "flagged", "not flagged", "no answer"
OPERATING_POINT_RULE, MOST_PROBABLE_RULE = "operating point", "most probable class"
UNFAMILIAR = "The picture is unlike the skin photographs that the model was trained on."
UNKNOWN_CLASS = (
    "It is not known whether this class must be flagged. Name the class to look for with "
    "`fairdisco threshold --positive`."
)
Answer = dict[str, Any]


class Judge:
    """A model's rule: one level of its operating point, or else the most probable class."""

    def __init__(
        self,
        classes: Sequence[str],
        kinds: Sequence[str],
        point: OperatingPoint | None,
        sensitivity: float | None = None,
    ) -> None:
        if point is None and sensitivity is not None:
            raise FairDiscoError(
                "This model has no operating point, so it has no sensitivity to choose. Leave that out, or "
                "run `fairdisco threshold` first."
            )
        self.classes, self.kinds, self.point = list(classes), list(kinds), point
        self.level = point.get_level(sensitivity) if point else None
        self._is_malignant = [] if point else _tell_malignant_classes(self.classes)

    def answer(self, chances: np.ndarray, kinds: np.ndarray | None, unfamiliar: bool | None) -> Answer:
        """Judge one picture by its probabilities for the classes and for the kinds."""
        by_kind = {} if kinds is None else dict(zip(self.kinds, kinds.tolist(), strict=True))
        code, flagged, flagged_for = self._decide(chances, by_kind.get(MELANOMA))
        answer = self.decline(UNFAMILIAR) | {
            "probabilities": dict(zip(self.classes, chances.tolist(), strict=True)),
            **({"kinds": by_kind} if by_kind else {}),
            "above_threshold": flagged if self.point else None,
            "unfamiliar": unfamiliar,
        }
        if unfamiliar:
            return answer
        return answer | {
            "verdict": {True: FLAGGED, False: NOT_FLAGGED, None: None}[flagged],
            "reason": UNKNOWN_CLASS if flagged is None else None,
            "label": self.classes[code],
            "flagged_for": flagged_for if flagged else None,
        }

    def decline(self, reason: str) -> Answer:
        """Give no answer, with all the keys that an answer has."""
        return {
            "verdict": NO_ANSWER,
            "reason": reason,
            "label": None,
            "flagged_for": None,
            "rule": OPERATING_POINT_RULE if self.point else MOST_PROBABLE_RULE,
            "sensitivity": self.level.sensitivity if self.level else None,
            "probabilities": {},
            **({"kinds": {}} if self.kinds else {}),
            "above_threshold": None,
            "unfamiliar": None,
        }

    def _decide(self, chances: np.ndarray, melanoma: float | None) -> tuple[int, bool | None, str]:
        """Give the class, whether it is flagged, and what it would be flagged for."""
        point, level = self.point, self.level
        if point is None or level is None:
            code = int(chances.argmax())
            return code, self._is_malignant[code], self.classes[code]
        own = None if melanoma is None else np.array(melanoma)
        flagged = bool(point.above(chances, own, level.sensitivity))
        allowed = np.isin(np.arange(len(chances)), point.outputs) == flagged
        as_melanoma = level.melanoma_threshold is not None and (melanoma or 0) >= level.melanoma_threshold
        return (
            int(np.where(allowed, chances, -1).argmax()),
            flagged,
            MELANOMA if as_melanoma else point.positive,
        )


def _tell_malignant_classes(classes: list[str]) -> list[bool | None]:
    """Tell which classes call for a flag. None is for a name that does not say, which must not reassure."""
    # These load pandas, which a model with an operating point does without.
    from fairdisco_hub.predictions.predictions import choose_positive
    from fairdisco_hub.tables import label_key
    from fairdisco_hub.tables.diagnoses import MALIGNANT_KINDS, find_kind

    positive = choose_positive(classes, None)

    def tell(name: str) -> bool | None:
        kind = find_kind(name)
        if name == positive or kind in MALIGNANT_KINDS:
            return True
        denies = any(label_key(name) == label_key(f"{no} {one}") for no in ("not", "non") for one in sought)
        return False if positive or kind or denies or label_key(name) == "benign" else None

    sought = [name for name in classes if find_kind(name) in MALIGNANT_KINDS]
    return [tell(name) for name in classes]
