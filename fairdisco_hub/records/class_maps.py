"""A map from one set of class names to another, as a user gives it."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import read_mapping


def read_class_map(given: Iterable[str | Path], kind: str = "class map") -> dict[str, str]:
    """Each item is `FROM=TO`, or a YAML or JSON file of `FROM: TO`."""
    from fairdisco_hub.tables import label_key  # It loads pandas, which reading settings does not need.

    pairs: list[tuple[str, str]] = []
    for item in given:
        if "=" in str(item) and not Path(item).is_file():
            source, _, target = str(item).rpartition("=")
            pairs.append((source.strip(), target.strip()))
        else:
            pairs += _read_pairs(Path(item), kind).items()
    target_of: dict[str, str] = {}
    for source, target in pairs:
        earlier = target_of.setdefault(label_key(source), target)
        if label_key(earlier) != label_key(target):
            raise FairDiscoError(
                f"The {kind} takes {source!r} to both {earlier!r} and {target!r}. Keep one of them."
            )
    return dict(pairs)


def _read_pairs(path: Path, kind: str) -> dict[str, str]:
    read_mapping(path, kind)
    # Again, with every value as text: to plain YAML, the labels `no` and `01` are False and 1.
    pairs = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    if not all(isinstance(target, str) for target in pairs.values()):
        raise FairDiscoError(f"The {kind} {path} must give one class for each label, as `LABEL: CLASS`.")
    return pairs
