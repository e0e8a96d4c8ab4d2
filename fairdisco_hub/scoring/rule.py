"""How a benchmark turns probabilities into a decision: the likeliest class, or a threshold on one class."""

from dataclasses import dataclass
from typing import Self

from pydantic import JsonValue

from fairdisco_hub.auditing.predictions import positive_class
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.operating_point import OperatingPoint, read_operating_point
from fairdisco_hub.scoring.checkpoints import Checkpoint
from fairdisco_hub.scoring.labels import Matching

STORED = "stored"


def parse_threshold(given: float | str | None) -> float | str | None:
    """A probability, `stored` or None."""
    if given is None or given == STORED:
        return given
    try:
        if 0 <= float(given) <= 1:
            return float(given)
    except (TypeError, ValueError):
        pass
    raise FairDiscoError(
        f"The threshold {given!r} is no probability. Give a number from 0 to 1, or {STORED!r} for the one "
        "that `fairdisco threshold` stored with the model."
    )


@dataclass(frozen=True)
class Rule:
    positive: str | None = None
    threshold: float | None = None
    point: OperatingPoint | None = None

    @classmethod
    def for_model(cls, checkpoint: Checkpoint, positive: str | None, threshold: float | str | None) -> Self:
        if not isinstance(threshold, str):
            return cls(positive, threshold)
        point = read_operating_point(checkpoint.folder, checkpoint.info.weights_digest)
        if point is None:
            raise FairDiscoError(
                "It has no stored threshold. Run `fairdisco threshold`, or give --threshold a number."
            )
        if point.sigmoid != checkpoint.sigmoid:
            raise FairDiscoError(
                "Its stored threshold was chosen on other scores than its config's `problem_type` asks for. "
                "Run `fairdisco threshold` again."
            )
        return cls(positive, point.threshold, point)

    def fits(self, matching: Matching) -> bool:
        try:
            self.positive_in(matching)
        except FairDiscoError:
            return False
        return True

    def positive_in(self, matching: Matching) -> str | None:
        """The class that the rule is about. None leaves it to the audit."""
        classes = matching.classes
        asked = None if self.positive is None else positive_class(classes, self.positive)
        if self.point:
            # By outputs and not by name: the score must be the very sum that the threshold was chosen for.
            same = [name for name in classes if matching.outputs_of(name) == self.point.outputs]
            if not same or asked not in (None, same[0]):
                raise FairDiscoError(
                    f"Its stored threshold is for {self.point.positive!r}, which is not "
                    f"{asked or 'one of ' + listing(classes)}. Give --threshold a number, or choose anew."
                )
            return same[0]
        if self.threshold is None or asked:
            return asked
        if default := positive_class(classes, None):
            return default
        raise FairDiscoError(f"A threshold is for one class. Name one of {listing(classes)} with --positive.")

    @property
    def suffix(self) -> str:
        """What tells its record's name from that of the same model with no threshold."""
        if self.point:
            return f" at sensitivity {self.point.target_sensitivity:g}"
        return "" if self.threshold is None else f" at threshold {self.threshold:g}"

    def settings(self, positive: str | None) -> dict[str, JsonValue]:
        """Only what was asked for, so that a record made without them stays as it always was."""
        target = self.point.target_sensitivity if self.point else None
        asked = {"positive": positive, "threshold": self.threshold, "threshold_target": target}
        return {name: value for name, value in asked.items() if value is not None}
