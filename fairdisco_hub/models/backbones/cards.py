"""What someone's model card says of its licence and of the data that it may have seen."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from huggingface_hub import metadata_load

from fairdisco_hub import limits
from fairdisco_hub.files import slug
from fairdisco_hub.records.licences import UNKNOWN_LICENCE
from fairdisco_hub.reports.card import CARD_FILE

# Many cards name their data in prose alone.
_DERMATOLOGY = {
    "Fitzpatrick17k": r"fitzpatrick.?17.?k",
    "PAD-UFES-20": r"pad.?ufes",
    "MILK10k": r"milk.?10.?k",
    "HAM10000": r"ham.?10(,?000|k)",
    "ISIC": r"isic",
    "SCIN": r"scin",
    "DDI": r"ddi|diverse dermatology images",
}
# The ISIC Archive hosts these, and its challenges reuse each other's images.
_IN_THE_ARCHIVE = {"ISIC", "HAM10000", "MILK10k", "PAD-UFES-20"}
_MOST_DATASETS = 50


@dataclass(frozen=True)
class BackboneCard:
    licence: str | None = None
    datasets: list[str] = field(default_factory=list)
    """Those in its metadata, then the dermatology datasets that its text names."""


def read_backbone_card(folder: Path) -> BackboneCard:
    """A card is optional, so one that is absent or has broken metadata says nothing there."""
    path = folder / CARD_FILE
    if not path.is_file():
        return BackboneCard()
    limits.check_size(path, limits.RECORD_BYTES, "model card")
    try:
        metadata = metadata_load(path) or {}
    except (ValueError, yaml.YAMLError, RecursionError):
        metadata = {}
    licences = _list_texts(metadata.get("license"))
    if licences == ["other"]:
        licences = _list_texts(metadata.get("license_name")) or licences
    listed = _list_texts(metadata.get("datasets"))[:_MOST_DATASETS]
    in_prose = _find_dermatology(path.read_text("utf-8", "replace"))
    return BackboneCard(
        parse_licence("-and-".join(licences)),
        [*listed, *(name for name in in_prose if name not in _find_dermatology(" ".join(listed)))],
    )


def parse_licence(name: object) -> str | None:
    """Put a licence as its owner wrote it, in the Hub's spelling."""
    found = re.sub(r"[^a-z0-9.]+", "-", name.lower())[:64].strip("-.") if isinstance(name, str) else ""
    return None if found in ("", UNKNOWN_LICENCE) else found


def find_related_datasets(datasets: Iterable[str], test_set: str) -> list[str]:
    """Pick those of a card's datasets that are the test set, or are known to share images with it."""
    same = set(_find_dermatology(test_set))
    if same & _IN_THE_ARCHIVE:
        same |= {"ISIC", *(["HAM10000"] if "ISIC" in same else [])}
    return [
        name
        for name in datasets
        if same & set(_find_dermatology(name))
        or slug(name.rpartition("/")[2]) == slug(test_set.rpartition("/")[2])
    ]


def _find_dermatology(text: str) -> list[str]:
    return [
        name
        for name, pattern in _DERMATOLOGY.items()
        if re.search(f"(?i)(?<![a-z])({pattern})(?![a-z])", text)
    ]


def _list_texts(value: object) -> list[str]:
    return [item[:200] for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
