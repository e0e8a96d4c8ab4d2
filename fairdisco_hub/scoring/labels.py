"""How a model's outputs become a dataset's classes, and then a decision."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import JsonValue

from fairdisco_hub.data.catalog import SHARED_CLASSES, list_known_classes
from fairdisco_hub.data.combine import align_classes
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.predictions import choose_positive
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.scoring.checkpoint import Checkpoint, blaming_the_checkpoint
from fairdisco_hub.tables import label_key

_TWO_CLASSES = ("malignant", "non-malignant")
_REMEDY = (
    "Rename the data's classes with --class-map 'DATA CLASS=MODEL LABEL', or the model's labels with "
    "--label-map 'MODEL LABEL=CLASS', or choose other --classes."
)


@dataclass(frozen=True)
class Matching:
    classes: list[str]
    """The dataset's classes, then any others that the model can name."""
    targets: list[str]
    """The class that each of the model's outputs counts toward."""
    renamed: dict[str, str]
    """The outputs that count toward a class of another name."""
    unused: list[str]
    """What the label map names, and the model does not have."""

    def merge(self, probabilities: np.ndarray, *, sigmoid: bool = False) -> np.ndarray:
        """[n, outputs] to [n, classes]: a class gets the sum of its outputs.

        Sigmoid outputs do not exclude one another, so there a class gets the largest.
        """
        members = np.array(self.targets)[:, None] == np.array(self.classes)
        if sigmoid:
            return np.column_stack([probabilities[:, own].max(axis=1) for own in members.T])
        return np.minimum(probabilities @ members, 1)  # A sum's last bit can pass 1.

    def outputs_of(self, name: str) -> list[int]:
        return [output for output, target in enumerate(self.targets) if label_key(target) == label_key(name)]


STORED = "stored"


def parse_threshold(given: float | str | None) -> float | str | None:
    """Read a probability, `stored` or None."""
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
    @blaming_the_checkpoint()
    def for_model(cls, checkpoint: Checkpoint, positive: str | None, threshold: float | str | None) -> Self:
        if not isinstance(threshold, str):
            return cls(positive, threshold)
        point = checkpoint.read_point()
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
        """Find the class that the rule is about. None leaves it to the audit."""
        classes = matching.classes
        asked = None if self.positive is None else choose_positive(classes, self.positive)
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
        if default := choose_positive(classes, None):
            return default
        raise FairDiscoError(f"A threshold is for one class. Name one of {listing(classes)} with --positive.")

    @property
    def melanoma_threshold(self) -> float | None:
        return self.point.melanoma_threshold if self.point else None

    @property
    def suffix(self) -> str:
        """What tells its record's name from that of the same model with no threshold."""
        if self.point:
            return f" at sensitivity {self.point.target_sensitivity:g}"
        return "" if self.threshold is None else f" at threshold {self.threshold:g}"

    def settings(self, positive: str | None) -> dict[str, JsonValue]:
        """Give only what was asked for, so that a record made without them stays as it always was."""
        target = self.point.target_sensitivity if self.point else None
        asked = {"positive": positive, "threshold": self.threshold, "threshold_target": target}
        asked["melanoma_threshold"] = self.melanoma_threshold
        return {name: value for name, value in asked.items() if value is not None}


@blaming_the_checkpoint()
def match_data(checkpoint: Checkpoint, prepared: Prepared, rule: Rule) -> tuple[Prepared, Matching]:
    """Find the finest classes that both the model and the data can be brought to, and put the data in them.

    The first matching that the rule fits comes before a finer one that it does not.
    """
    labels = checkpoint.classifier.classes
    finest, refusal = None, None
    for met in _list_coarsenings(prepared, labels):
        present = set(met.rows["label"])
        classes = [name for name in met.classes if name in present]
        try:
            matching = match_labels(labels, classes, checkpoint.label_map, met.taxonomy)
        except FairDiscoError as error:
            refusal = refusal or error
            continue
        # So that the order of the columns does not depend on which classes a test set lacks.
        ordered = [name for name in met.classes if name in matching.classes]
        matching = replace(matching, classes=list(dict.fromkeys([*ordered, *matching.classes])))
        if rule.fits(matching):
            return met, matching
        finest = finest or (met, matching)
    if finest:
        return finest
    assert refusal is not None
    raise refusal


def _list_coarsenings(prepared: Prepared, labels: Sequence[str]) -> Iterator[Prepared]:
    yield prepared
    for onto in (labels, SHARED_CLASSES, _TWO_CLASSES):
        with suppress(FairDiscoError):  # The refusal for the data's own classes is the one to show.
            yield align_classes([prepared], onto=list(onto))[0]


def match_labels(
    labels: Sequence[str],
    classes: Sequence[str],
    label_map: Mapping[str, str],
    taxonomy: Mapping[str, Sequence[str]],
) -> Matching:
    """Give every label of the model a class, or refuse. Position never counts."""
    by_key = {label_key(name): name for name in classes}
    asked = {label_key(source): target for source, target in label_map.items()}
    coarser = list_known_classes() | {label_key(name): list(above) for name, above in taxonomy.items()}
    # A label is none of the data's classes where one set of rival classes holds both it and them.
    rivals = [set(map(label_key, names)) for names in (labels, taxonomy, SHARED_CLASSES, _TWO_CLASSES)]
    absent = {key for keys in rivals if keys >= set(by_key) for key in keys}

    def target(label: str) -> str | None:
        name = asked.get(label_key(label), label)
        names = (name, *coarser.get(label_key(name), ()))
        among_classes = (by_key[label_key(one)] for one in names if label_key(one) in by_key)
        return next(among_classes, None) or next((one for one in names if label_key(one) in absent), None)

    found = [target(label) for label in labels]
    if (rest := _find_complement(labels)) is not None and label_key(labels[rest]) not in asked:
        others = [name for name in classes if name != found[1 - rest]]
        if found[1 - rest] is None:
            scored = labels[1 - rest]
            raise FairDiscoError(
                f"It scores one class, {scored!r}, which is none of the data's ({listing(classes)}). "
                f"Say which a high score means, with --label-map '{scored}=CLASS'."
            )
        found[rest] = others[0] if len(others) == 1 else found[rest] or labels[rest]
    targets = [name for name in found if name is not None]
    missing = [name for name in classes if name not in targets]
    if unmatched := [label for label, name in zip(labels, found, strict=True) if name is None]:
        lacking = f" It has no label for {listing(map(repr, missing))}." if missing and targets else ""
        raise FairDiscoError(
            f"Its labels {listing(map(repr, unmatched))} match none of the data's classes "
            f"({listing(classes)}).{lacking} {_REMEDY}"
        )
    if missing:
        raise FairDiscoError(
            f"It has no label for the data's classes {listing(map(repr, missing))}; "
            f"its labels are {listing(labels)}. {_REMEDY}"
        )
    pairs = zip(labels, targets, strict=True)
    renamed = {label: name for label, name in pairs if label_key(label) != label_key(name)}
    unused = [source for source in label_map if label_key(source) not in map(label_key, labels)]
    return Matching([*classes, *sorted(set(targets) - set(classes))], targets, renamed, unused)


def _find_complement(labels: Sequence[str]) -> int | None:
    """Find which of two labels only says "not the other", as beside a single logit."""
    if len(labels) != 2:
        return None
    return next((at for at in (0, 1) if labels[at].lower() == f"not {labels[1 - at].lower()}"), None)


def describe_map(matching: Matching) -> str | None:
    """Name every label of the model that counts as another class. The data's own notes give its map."""
    sources: dict[str, list[str]] = {}
    for label, target in matching.renamed.items():
        sources.setdefault(target, []).append(label)
    parts = [f"{listing(sorted(labels), 30)} as {target}" for target, labels in sorted(sources.items())]
    return f"The model's labels count as the data's classes: {'; '.join(parts)}." if parts else None


def describe_unused(matching: Matching) -> str | None:
    if not matching.unused:
        return None
    return (
        f"The label map's {listing(map(repr, matching.unused))} is not used: the model has no such label. "
        "To rename a class of the data, give --class-map."
    )
