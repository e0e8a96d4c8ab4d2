"""Matching a model's labels to a dataset's classes: by name, or from a finer class to a coarser one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import yaml

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import read_mapping
from fairdisco_hub.tables import label_key

MALIGNANT, NOT_MALIGNANT = "malignant", "non-malignant"


@dataclass(frozen=True)
class Matching:
    classes: list[str]
    """The dataset's classes, then any of its other conditions that the model can name."""
    targets: list[str]
    """The class that each of the model's outputs counts toward."""
    renamed: dict[str, str]
    """The outputs that count toward a class of another name."""

    def merge(self, probabilities: np.ndarray) -> np.ndarray:
        """[n, outputs] to [n, classes]: a class gets the sum of its outputs."""
        return probabilities @ (np.array(self.targets)[:, None] == np.array(self.classes))


def read_label_map(given: Sequence[str | Path]) -> dict[str, str]:
    """Each item is `FROM=TO`, or a YAML or JSON file of `FROM: TO`."""
    mapping = {}
    for item in given:
        if "=" in str(item) and not Path(item).is_file():
            source, _, target = str(item).rpartition("=")
            mapping[source.strip()] = target.strip()
        else:
            mapping |= _read_pairs(Path(item))
    return mapping


def _read_pairs(path: Path) -> dict[str, str]:
    read_mapping(path, "label map")
    # Again, with every value as text: to plain YAML, the labels `no` and `01` are False and 1.
    pairs = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    if not all(isinstance(target, str) for target in pairs.values()):
        raise FairDiscoError(f"The label map {path} must give one class for each label, as `LABEL: CLASS`.")
    return pairs


def match_labels(
    labels: Sequence[str],
    classes: Sequence[str],
    label_map: Mapping[str, str],
    taxonomy: Mapping[str, Sequence[str]],
) -> Matching:
    """Give every label of the model a class, or refuse. Position never counts."""
    by_key = {label_key(name): name for name in classes}
    asked = {label_key(source): target for source, target in label_map.items()}
    coarser = _fitzpatrick_classes() | {label_key(name): list(above) for name, above in taxonomy.items()}
    conditions = {label_key(name) for name in taxonomy}

    def target(label: str) -> str | None:
        name = asked.get(label_key(label), label)
        for candidate in map(label_key, (name, *coarser.get(label_key(name), ()))):
            if candidate in by_key:
                return by_key[candidate]
        # A protocol may drop one of the table's conditions. To predict it is then simply wrong.
        return name if label_key(name) in conditions and conditions >= set(by_key) else None

    found = [target(label) for label in labels]
    targets = [name for name in found if name is not None]
    remedy = "Match them by name with --label-map 'MODEL LABEL=CLASS', or choose other --classes."
    if unmatched := [label for label, name in zip(labels, found, strict=True) if name is None]:
        raise FairDiscoError(
            f"Its labels {listing(map(repr, unmatched))} match none of the data's classes "
            f"({listing(classes)}). {remedy}"
        )
    if missing := [name for name in classes if name not in targets]:
        raise FairDiscoError(
            f"It has no label for the data's classes {listing(map(repr, missing))}; "
            f"its labels are {listing(labels)}. {remedy}"
        )
    pairs = zip(labels, targets, strict=True)
    renamed = {label: name for label, name in pairs if label_key(label) != label_key(name)}
    return Matching([*classes, *sorted(set(targets) - set(classes))], targets, renamed)


@cache
def _fitzpatrick_classes() -> dict[str, list[str]]:
    """The coarser names of each Fitzpatrick17k class, finest first, ending in DDI's two."""
    coarser = {}
    for three, nines in read_mapping(Path(__file__).with_name("conditions.yaml"), "taxonomy").items():
        two = MALIGNANT if three == MALIGNANT else NOT_MALIGNANT
        coarser[label_key(three)] = [two]
        for nine, conditions in nines.items():
            coarser[label_key(nine)] = [three, two]
            coarser |= {label_key(condition): [nine, three, two] for condition in conditions}
    return coarser
