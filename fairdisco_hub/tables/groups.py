"""Groups: their scales, the cells that hold them, and the columns that are crossed to make them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias, cast

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.files import read_mapping
from fairdisco_hub.tables import spellings
from fairdisco_hub.tables.columns import GROUP_ALIASES
from fairdisco_hub.tables.spellings import header_key, is_unknown_group, parse_skin_type, tidy_label
from fairdisco_hub.tables.table import Table, map_values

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
    plural: str = ""
    """Stands before a band."""
    bands: Mapping[str, str] = field(default_factory=dict)
    """Each band, and for those at the ends, "lightest" or "darkest"."""


SCALES = {
    name: Scale(cast(ScaleName, name), **fields)
    for name, fields in read_mapping(Path(__file__).with_suffix(".yaml"), "list of scales").items()
}

FITZPATRICK_HEADER = re.compile("fit[zs]|fst|skintype|phototype")
_PLAIN_HEADERS = ("group", "groups")
_MONK_HEADER = re.compile("monk|^mst")
_SKIN_HEADER = re.compile("skin|tone|complexion|haut|peau|piel|pele|fototip")
_NAMES_ITS_SCALE = re.compile("fitz|fst|skin|phototype")


def get_scale(name: str) -> Scale:
    if name not in SCALES:
        raise unknown("scale", name, SCALES)
    return SCALES[name]


def shown_group(group: str, scale: str | None, names: Mapping[str, str] | None = None) -> str:
    """Name a group on its own, as in a header: T3, Monk 7, Tone 0, or a category as its table spells it."""
    return (names or {}).get(group) or get_scale(scale or "categories").prefix + group


def band_of(group: str, scale: str = "fitzpatrick") -> str | None:
    """Find the scale's band that holds `group`, which may be a band itself. Anything else gives None."""
    for band in SCALES[scale].bands:
        first, last = map(int, band.split("-"))
        if group == band or group in map(str, range(first, last + 1)):
            return band
    return None


_BOUNDED_NUMBER = re.compile(
    r"(?:(?P<below><=?|\u2264|\b(?:under|below|(?:less|younger) than|up to))"
    r"|(?P<above>>=?|\u2265|\b(?:over|above|(?:more|older) than)))?[ _]*"
    r"(?P<whole>\d+)(?P<fraction>\.\d+)?"
)


def sort_groups(names: Iterable[str]) -> list[str]:
    """Sort by the numbers in the names: "<18" before "18-30", and ">65" before "100+"."""

    def spell(number: re.Match[str]) -> str:
        side = "\0" if number["below"] else "\2" if number["above"] else "\1"
        return number["whole"].zfill(20) + (number["fraction"] or "") + side

    return sorted(names, key=lambda name: (_BOUNDED_NUMBER.sub(spell, name.lstrip("[(")), name))


@dataclass(frozen=True)
class Banding:
    """Neighbouring groups of one scale taken together, since a single one often has too few cases."""

    scale: str
    attribute: str
    names: dict[str, str]
    """The table's own spelling of its groups."""

    @property
    def bands(self) -> Mapping[str, str]:
        """All that the scale has. Plain categories have none, and each stands for itself."""
        return SCALES[self.scale].bands

    @property
    def darkest(self) -> str | None:
        return next((band for band, shade in self.bands.items() if shade == "darkest"), None)

    @property
    def unit(self) -> str:
        return "band" if self.bands else "group"

    @property
    def explanation(self) -> str:
        if not self.bands:
            return f"The groups are by {self.attribute}."
        return f"{SCALES[self.scale].direction} They are taken in bands: {', '.join(self.bands)}."

    def band_of(self, group: str) -> str:
        return band_of(group, self.scale) or group

    def short(self, band: str) -> str:
        """Name a band within a sentence, as in "types 5-6"."""
        return f"{SCALES[self.scale].plural} {band}" if band in self.bands else self.names.get(band, band)

    def heading(self, band: str) -> str:
        """Name a band over a column, as in "Types 5-6"."""
        return self.short(band).capitalize() if band in self.bands else self.short(band)

    def in_words(self, band: str) -> str:
        """Name a band for a reader who does not know the scale, as in "types 5-6 (the darkest skin)"."""
        if band not in self.bands:
            return f"{self.attribute} {self.short(band)}"
        return self.short(band) + (f" (the {self.bands[band]} skin)" if self.bands[band] else "")

    def group_title(self, group: str) -> str:
        return shown_group(group, self.scale, self.names)


def is_plain_header(header: str) -> bool:
    """Say whether the header says only that these are the groups."""
    return header_key(header) in _PLAIN_HEADERS


def hints_at_skin(header: str) -> bool:
    return bool(_SKIN_HEADER.search(header_key(header)) or FITZPATRICK_HEADER.search(header_key(header)))


def spells_skin_types(values: Collection[str]) -> bool:
    """Say whether most of these distinct values are skin types, in more than bare numbers."""
    known = [value for value in values if not is_unknown_group(value, of_skin=True)]
    types = [value for value in known if parse_skin_type(value)]
    return 2 * len(types) > len(known) and not all(tidy_label(value).isdigit() for value in types)


def tell_scale(header: str, values: Collection[str]) -> ScaleName:
    """Tell the scale of a column, from its header and its distinct values. Numbers alone never tell it."""
    key = header_key(header)
    known = [value for value in values if not is_unknown_group(value, of_skin=True)]
    if _MONK_HEADER.search(key):
        return "monk"
    if key == "skintoneclass" and {tidy_label(value) for value in known} <= set("012345"):
        return "milk10k"
    types = {parse_skin_type(value) for value in known}
    if None in types:
        return "categories"
    if is_plain_header(header):
        # Beside a single other value, -1 or "none" is one of two categories.
        doubtful = len(known) < sum(not is_unknown_group(value, of_skin=False) for value in values)
        return "categories" if doubtful and len(types) < 2 else "fitzpatrick"
    said = known and all(_NAMES_ITS_SCALE.search(value.lower()) for value in known)
    return "fitzpatrick" if said or FITZPATRICK_HEADER.search(key) or key == "skintone" else "categories"


_MONTH = r"(?:jan|feb|f[eé]v|m[aä]r|mrz|apr|avr|abr|ma[iy]|jun|juin|ene|gen|mag|giu)[a-zé]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}(?:[ t].*)?"
    rf"|\d{{1,2}}[-/. ]+{_MONTH}(?:[-/. ]+\d+)?|{_MONTH}[-/. ]+\d+"
)
_DATE_SERIAL = re.compile(r"4\d{4}")


def read_group_column(table: Table, column: str, scale: str | None = None) -> pd.Series:
    """Read skin types as "1" to "6" or "1-2", another attribute as tidy text, and None for unknown.

    Without `scale`, the header and the values tell it.
    """
    text = table.text(column)
    values = text.unique()
    table.check_count(len(values) // 20, len(values), column, limits.GROUPS, "groups")
    found = scale or tell_scale(column, values)
    of_skin = found != "categories" or (not scale and hints_at_skin(column))
    known = [value for value in values if not spellings.is_unknown_group(value, of_skin=of_skin)]
    read = spellings.parse_skin_type if found == "fitzpatrick" or of_skin else spellings.parse_bare_skin_type
    types = {value: read(value) for value in known}
    strays = {value: spellings.tidy_label(value) for value in known if types[value] is None}
    # Sites I to VI are stored as 1 to 6 like skin types, since digests of test sets depend on it.
    if not strays and scale in (None, "fitzpatrick"):
        return map_values(text, types)
    is_known = text.isin(known)
    if scale in (None, "fitzpatrick"):
        typed = int(is_known.sum() - text.isin(strays).sum())
        _refuse_stray_types(table, text, column, strays, typed, stated=bool(scale))
    return map_values(text, table.one_spelling(text[is_known], column, limits.GROUPS, "groups"))


def _refuse_stray_types(
    table: Table, text: pd.Series, column: str, strays: dict[str, str], typed: int, *, stated: bool
) -> None:
    """Values that are no skin types are another attribute, unless the column is plainly of skin types."""

    def rows(test: Callable[[str], object]) -> pd.Series:
        return text.isin([value for value, tidy in strays.items() if test(tidy)])

    named = stated or bool(FITZPATRICK_HEADER.search(header_key(column)))
    may_be_skin = named or hints_at_skin(column) or is_plain_header(column)
    serials = named or hints_at_skin(column) or (may_be_skin and typed > 0)
    table.refuse(
        rows(lambda tidy: _DATE.fullmatch(tidy) or (serials and _DATE_SERIAL.fullmatch(tidy))),
        column,
        "{value} is a date, which is what a spreadsheet makes of a pair such as 1-2. "
        "Write the pairs as I-II or 12, or format the column as text.",
    )
    words = rows(lambda tidy: not tidy.isdigit() and not spellings.is_unknown_group(tidy, of_skin=True))
    # Whole numbers under another header may be another scale, such as Monk's ten tones.
    faulty = (
        rows(lambda _: True) if stated or (named and typed) else words & (may_be_skin and typed > words.sum())
    )
    table.refuse(
        faulty,
        column,
        "{value} is not a skin type. Write 1 to 6, I to VI, or the pairs 1-2, 3-4 and 5-6, "
        "and leave unknown ones blank.",
    )


_CROSS = " & "


@dataclass(frozen=True)
class Grouping:
    groups: pd.Series
    """Each row's group as it is stored, in lower case; None where it is unknown."""
    attribute: str
    scale: ScaleName
    names: dict[str, str]
    """The table's own spelling of the groups that it spells otherwise, for pages."""
    bands: dict[str, str] | None
    """Each group's band where the scale does not tell it: in crossed columns, and likely skin types."""
    notes: list[str]


def read_groups(
    table: Table, columns: Sequence[str], scale: str | Mapping[str, str] | None = None
) -> Grouping:
    """Read the groups. Several columns are crossed, and a row is unknown if any of them is.

    `scale` is the first column's, or that of each column named. Other columns' scales are worked out.
    """
    scales = {columns[0]: scale} if isinstance(scale, str) else scale or {}
    if len(set(columns)) < len(columns):
        raise FairDiscoError(f"The group columns {listing(columns)} name one twice. Give each once.")
    parts = [_read_one_column(table, name, scales.get(name)) for name in columns]
    return parts[0] if len(parts) == 1 else _cross(table, parts)


def _read_one_column(table: Table, column: str, given: str | None) -> Grouping:
    groups, text = read_group_column(table, column, given), table.text(column)
    spellings = text.value_counts().index
    scale = get_scale(given).name if given else tell_scale(column, spellings)
    firsts = text.drop_duplicates()
    group_of = dict(zip(firsts, groups[firsts.index], strict=True))
    # The commonest spelling comes last, and so stays.
    spelt = {group_of[spelling]: spelling for spelling in spellings[::-1] if group_of[spelling] is not None}
    names = {
        group: " ".join(spelling.split())
        for group, spelling in sorted(spelt.items())
        if scale == "categories"
        and group != spelling
        and not (group.lstrip("-").isdigit() and tidy_label(spelling) == group)
    }
    usual = header_key(column) in map(header_key, (*GROUP_ALIASES, "groups"))
    attribute = (
        SCALES[scale].attribute if scale != "categories" and (usual or scale != "fitzpatrick") else column
    )

    # Asking to merge skin types settles a doubtful column, but not one of bare numbers, such as sites.
    bare_numbers = all(tidy_label(spelling).isdigit() for spelling in spelt.values())
    doubtful = scale == "categories" and not given and (hints_at_skin(column) or not bare_numbers)
    bands = {group: str(band_of(group)) for group in spelt} if doubtful and all(map(band_of, spelt)) else None

    notes = []
    only_numbered = header_key(column) == "skintone" and bare_numbers and any(map(str.isdigit, spelt))
    if not given and scale == "fitzpatrick" and only_numbered:
        notes.append(f"The column {column!r} is taken to hold Fitzpatrick skin types.")
    if not given and (kept := [repr(spelt[one]) for one in spelt if is_unknown_group(one, of_skin=True)]):
        notes.append(
            f"In the column {column!r}, {listing(kept)} counts as a group, since these are not skin types. "
            "Leave a cell blank where the group is unknown."
        )
    return Grouping(groups, attribute, scale, names, bands, notes)


def _cross(table: Table, parts: list[Grouping]) -> Grouping:
    cells = pd.DataFrame(dict(enumerate(part.groups for part in parts))).dropna()
    attribute = _CROSS.join(part.attribute for part in parts)
    by_cell = cells.groupby(list(cells.columns))
    if by_cell.ngroups > limits.GROUPS:
        raise FairDiscoError(
            f"In {table.name}, {attribute} makes {by_cell.ngroups:,} groups, and the limit is "
            f"{limits.GROUPS:,}. Cross fewer columns, or merge their values."
        )
    groups = np.full(len(table), None, dtype=object)
    names, bands = {}, {}
    for cell, rows in by_cell.groups.items():
        groups[rows] = key = _CROSS.join(cell)
        pairs = list(zip(parts, cell, strict=True))
        merged = [(part, band_of(one, part.scale) or one) for part, one in pairs]
        bands[key] = _CROSS.join(one for _, one in merged)
        for stored, spelt in ((key, pairs), (bands[key], merged)):
            if (name := _CROSS.join(part.names.get(one, one) for part, one in spelt)) != stored:
                names[stored] = name
    typed = any(part.scale != "categories" for part in parts)
    notes = [note for part in parts for note in part.notes]
    return Grouping(
        pd.Series(groups, dtype=object), attribute, "categories", names, bands if typed else None, notes
    )
