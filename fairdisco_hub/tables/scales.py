"""The scales that groups are measured on. A group keeps its scale: none is ever converted to another."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from fairdisco_hub.errors import unknown
from fairdisco_hub.tables.spellings import header_key, is_unknown_group, skin_type, tidy_label

ScaleName: TypeAlias = Literal["fitzpatrick", "monk", "milk10k", "categories"]


@dataclass(frozen=True)
class Scale:
    name: ScaleName
    attribute: str
    """What its groups are called inside a sentence, where they have no better name."""
    title: str
    prefix: str
    """Stands before a group that is shown alone, as in a column's header."""
    direction: str
    """A sentence on which end is which; empty for plain categories."""


SCALES: dict[str, Scale] = {
    scale.name: scale
    for scale in (
        Scale(
            "fitzpatrick",
            "skin type",
            "Fitzpatrick skin type",
            "T",
            "Fitzpatrick skin types run from 1, the lightest, to 6, the darkest.",
        ),
        Scale(
            "monk",
            "Monk tone",
            "Monk skin tone",
            "Monk ",
            "Monk tones run from 1, the lightest, to 10, the darkest. They are not Fitzpatrick types.",
        ),
        Scale(
            "milk10k",
            "skin tone",
            "MILK10k skin tone",
            "Tone ",
            "MILK10k's tones run from 0, very dark, to 5, very light. They are not Fitzpatrick types.",
        ),
        Scale("categories", "group", "Group", "", ""),
    )
}

FITZPATRICK_HEADER = re.compile("fit[zs]|fst|skintype|phototype")
_PLAIN_HEADERS = ("group", "groups")
_MONK_HEADER = re.compile("monk|^mst")
_SKIN_HEADER = re.compile("skin|tone|complexion|haut|peau|piel|pele|fototip")
_NAMES_ITS_SCALE = re.compile("fitz|fst|skin|phototype")


def scale_named(name: str) -> Scale:
    if name not in SCALES:
        raise unknown("scale", name, SCALES)
    return SCALES[name]


def shown_group(group: str, scale: str | None, names: Mapping[str, str] | None = None) -> str:
    """A group on its own, as in a header: T3, Monk 7, Tone 0, or a category as its table spells it."""
    return (names or {}).get(group) or scale_named(scale or "categories").prefix + group


def is_plain_header(header: str) -> bool:
    """Whether the header says only that these are the groups."""
    return header_key(header) in _PLAIN_HEADERS


def hints_at_skin(header: str) -> bool:
    return bool(_SKIN_HEADER.search(header_key(header)) or FITZPATRICK_HEADER.search(header_key(header)))


def scale_of(header: str, values: Collection[str]) -> ScaleName:
    """The scale of a column, from its header and its distinct values. Numbers alone never tell it."""
    key = header_key(header)
    known = [value for value in values if not is_unknown_group(value, of_skin=True)]
    if _MONK_HEADER.search(key):
        return "monk"
    if key == "skintoneclass" and {tidy_label(value) for value in known} <= set("012345"):
        return "milk10k"
    types = {skin_type(value) for value in known}
    if None in types:
        return "categories"
    if is_plain_header(header):
        # Beside a single other value, -1 or "none" is one of two categories.
        doubtful = len(known) < sum(not is_unknown_group(value, of_skin=False) for value in values)
        return "categories" if doubtful and len(types) < 2 else "fitzpatrick"
    said = known and all(_NAMES_ITS_SCALE.search(value.lower()) for value in known)
    return "fitzpatrick" if said or FITZPATRICK_HEADER.search(key) or key == "skintone" else "categories"
