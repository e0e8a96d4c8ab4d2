"""What each of a dataset's classes counts as: by the user's class map, or by the catalogue's."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from fairdisco_hub.data.catalog import SHARED_CLASSES, list_known_classes
from fairdisco_hub.data.source import Source
from fairdisco_hub.errors import listing
from fairdisco_hub.tables import label_key
from fairdisco_hub.tables.spellings import tidy_label

LEFT_OUT = ""
"""In a map, in place of a class."""


def select_class_map(labels: Collection[str], class_map: Mapping[str, str]) -> dict[str, str]:
    """Take the part of a user's map that concerns `labels`, in their spelling and one for each target."""
    asked = {label_key(name): target for name, target in class_map.items()}
    spelling = {label_key(name): name for name in (*SHARED_CLASSES, *labels)}
    return {
        label: spelling.setdefault(label_key(target), tidy_label(target))
        for label in labels
        if (target := asked.get(label_key(label))) is not None
    }


def describe_unused_pairs(class_map: Mapping[str, str], labels: Iterable[str]) -> list[str]:
    keys = set(map(label_key, labels))
    unused = [name for name in class_map if label_key(name) not in keys]
    return [f"The class map names classes that the data does not have: {listing(unused)}."] if unused else []


def find_counterparts(
    source: Source, labels: Iterable[str], asked: Collection[str], onto: Sequence[str]
) -> dict[str, str | None]:
    """Find each label's class among `onto`: itself, a coarser one, or None if there is none.

    The catalogue is trusted for its own datasets, for the shared classes and for the classes in `asked`,
    which a class map gave. What a stranger's "mel" means is never guessed.
    """
    by_key = {label_key(name): name for name in onto}
    taxonomy = {label_key(name): above for name, above in source.taxonomy.items()}
    found: dict[str, str | None] = {}
    for label in labels:
        key = label_key(label)
        chain = [label, *taxonomy.get(key, ())]
        if len(chain) > 1 or label in asked or key in SHARED_CLASSES:
            chain += list_known_classes().get(label_key(chain[-1]), [])
        found[label] = next((by_key[name] for name in map(label_key, chain) if name in by_key), None)
        if found[label] is None and label in source.unplaced and label not in asked:
            found[label] = LEFT_OUT
    return found


def describe_class_map(mapping: Mapping[str, str], unchanged: Sequence[str]) -> list[str]:
    """Put the map in a sentence."""
    members = defaultdict(list)
    for label, target in sorted(mapping.items()):
        members[target].append(label)
    parts = [
        f"{listing(labels, 12)} " + (f"as {target}" if target else "left out")
        for target, labels in sorted(members.items(), key=lambda item: (not item[0], item[0]))
    ]
    rest = f"; and {len(parts) - 12:,} more" if len(parts) > 12 else ""
    kept = f" Not mapped, and kept as they are: {listing(unchanged)}." if unchanged else ""
    return [f"Classes are mapped: {'; '.join(parts[:12])}{rest}.{kept}"] if parts else []
