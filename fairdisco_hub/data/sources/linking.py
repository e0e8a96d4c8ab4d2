"""Which rows of a table stay together, and which columns look as if they held ids or skin types."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from fairdisco_hub.data import protocols
from fairdisco_hub.data.columns import NO_COLUMN, Columns, list_distinct_columns
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import BLANKS, Table, header_key, header_words
from fairdisco_hub.tables.columns import ID_WORDS, LINK_KINDS, link_kind
from fairdisco_hub.tables.spellings import is_unknown_group, parse_skin_type

# A header with one of these words holds neither patients nor skin types.
_OTHER_THINGS = re.compile(
    r"(age|alter|idade|edad|year|month|week|day|date|datum|time|timestamp|dob|birth|duration"
    r"|site|location|localization|anatom|anatomy|region|body|zip|postcode|postal|city|country"
    r"|clinic|centre|center|doctor|clinician|physician|dermatologist|rater|reader|annotator|photographer"
    r"|diagnosis|diagnose|diagnostic|dx|disease|condition|icd|snomed|cpt|label|class|category|subtype"
    r"|stage|grade|level|clark|severity|score|prob|probability|confidence|quality|rating|count|fold|kfold|batch"
    r"|size|width|height|diameter|area|thickness|depth|weight|bmi|mm|cm|px|bytes|resolution|iso|x|y"
    r"|camera|device|scanner|model|version|licen[cs]e|url|note|comment|sex|gender|view|shot|frame)s?"
)
_NAME_WORDS = ("name", "surname", "initials", "nome", "nombre", "nom", "pseudonym")
_DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:[ t].*)?|(?:19|20)\d\d(?:[-/]?[01]\d(?:[0-3]\d)?|-?[qw]\d\d?)?"
    r"|(?:\d\d?[- ]?)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ,\d]+|\d\d?:\d\d.*"
)
# A decimal, a size, a range, a quantity with its unit, a colour, or a code of the ICD with its point.
_MEASURE = r"-?\d*[.,]\d+|\d+ ?[x-] ?\d{1,2}|\d+ ?x ?\d+|[\d.,]+ ?[a-z%+]{1,6}|#[0-9a-f]{6}|[a-z]\d\d\.\w+"
_SKIN_HEADER = re.compile(
    r"fitz|fitspat|^fst|fst$|phototyp|fototip|monk|^mst|^ita$|complexion|tone$"
    r"|skin(?:typ|tone|colo|class|cat|group|scale|$)|haut(?:typ|farbe)|peau|piel|pele$"
)
_SHADE = r"(?:very )?(?:light|pale|fair|medium|olive|tan|dark)(?:er)?(?: skin)?"
_FEWEST_IDS = 8
_OLDEST = 120
# If more of the rows share their lesion or visit with another patient, each patient's are numbered afresh.
_MOST_SHARED = 0.25


class Link(NamedTuple):
    column: str
    kind: str
    keys: pd.Series
    """Equal for the rows that it joins, and blank for a row that it joins to none."""


def read_catalogued_links(columns: Columns, headers: Sequence[Sequence[str]]) -> list[Link]:
    """Read the links that the catalogue lists for a dataset. Each is a set of columns."""
    links = []
    for names in (names for names in headers if all(map(columns.has, names))):
        keys, *rest = (_read_keys(columns.table, columns.require(name)) for name in names)
        for part in rest:
            keys = (keys + "/" + part).mask((keys == "") | (part == ""), "")
        links.append(Link(columns.require(names[-1]), link_kind(names[-1]) or "case", keys))
    return links


def read_headed_links(columns: Columns, kinds: Sequence[str], taken: Collection[str]) -> list[Link]:
    """Read --patient-column, then every column that is headed as one of `kinds` and holds such ids."""
    table, links = columns.table, []
    if asked := columns.options.patient_column:
        column = table.require("patient", [], given=asked, flag="--patient-column")
        links.append(Link(column, link_kind(column) or "patient", _read_keys(table, column)))
    free = [name for name in table.columns if name not in (*taken, *(link.column for link in links))]
    for kind in kinds:
        for column in (name for name in free if link_kind(name) == kind):
            keys = _read_keys(table, column)
            if (kind == "patient" and not links) or _holds_ids(column, kind, keys, links):
                links.append(Link(column, kind, keys))
    return links


def refuse_unknown_ids(columns: Columns, links: Sequence[Link], taken: Collection[str]) -> None:
    """Stop at a column that may name patients, unless the patients are known or the user has chosen."""
    table = columns.table
    knows_patients = any(link.kind == "patient" and (link.keys != "").mean() > 0.5 for link in links)
    if columns.options.patient_column or knows_patients:
        return
    used = {*taken, *(link.column for link in links)}
    rows = pd.Series(range(len(table))).astype(str)
    units = pd.Series(protocols.find_clusters(rows, protocols.link(rows, *(link.keys for link in links))))
    suspects = []
    for column in (name for name in list_distinct_columns(table) if name not in used):
        values = _clear_blanks(table.text(column).str.casefold())
        ids = values[values != ""]
        if looks_like_repeated_id(column, ids) and (units[ids.index].groupby(ids).nunique() > 1).any():
            suspects.append(column)
    if suspects:
        raise FairDiscoError(
            f"{table.name} has ids that repeat under {listing(map(repr, suspects))}. If they name a patient, "
            "lesion, case or visit, such rows must stay on one side of a split: give "
            f"--patient-column {suspects[0]!r}. If they do not, give --patient-column {NO_COLUMN}."
        )


def name_units(ids: pd.Series, keys: Sequence[pd.Series]) -> pd.Series:
    """Name the rows that any key joins, for the first key that they have. A blank joins nothing."""
    names = keys[0]
    for place, key in enumerate(keys[1:], 2):
        # Lesion 5 of an unnamed patient is not patient 5.
        names = names.mask(names == "", key.mask((key != "") & key.isin(names), f"{place}:" + key))
    joined = protocols.find_clusters(ids, protocols.link(ids, *keys))
    return names.set_axis(ids).loc[joined].reset_index(drop=True)


def make_shared_keys(links: Sequence[Link], count: int) -> pd.Series:
    """Give each of `count` rows its keys, such as `patient:abc`, as another table would have them too."""
    named: list[pd.Series] = []
    for link in links:
        # A spreadsheet takes the leading zeros off one export's numbers and not off another's.
        bare = link.keys.str.replace(r"^0+(\d+)$", r"\1", regex=True)
        keys = f"{link.kind}:" + bare
        if any(((bare != "") & keys.isin(other) & (keys != other)).any() for other in named):
            keys = f"{header_key(link.column)}:" + bare  # Two numberings of one kind must not be mixed.
        named.append(keys.mask(bare == "", ""))
    rows = zip(*named, strict=True) if named else [()] * count
    return pd.Series([tuple(dict.fromkeys(filter(None, row))) for row in rows], dtype=object)


def _read_keys(table: Table, column: str) -> pd.Series:
    return _clear_blanks(table.identifiers(column).str.normalize("NFKC").str.casefold())


def _clear_blanks(values: pd.Series) -> pd.Series:
    return values.mask(values.isin([*BLANKS, "unknown", "none"]), "")


def _holds_ids(column: str, kind: str, keys: pd.Series, wider: Sequence[Link]) -> bool:
    """Tell ids from categories, dates, and numbers that start again for each patient."""
    filled = keys[keys != ""]
    if filled.empty or _holds_few_values(filled):
        return False
    if kind == "patient":
        return True
    if _holds_dates(filled) or (header_key(column) in LINK_KINDS and _holds_words(filled)):
        return False
    is_count = _mostly_match(filled, r"\D{0,7}\d{1,2}", 1)
    for owners in (link.keys[filled.index] for link in wider if link.kind == "patient" or is_count):
        owned = owners != ""
        if (owners[owned].groupby(filled[owned]).transform("nunique") > 1).mean() > _MOST_SHARED:
            return False
    return True


def _holds_few_values(values: pd.Series) -> bool:
    """Tell whether a few values fill the column, as categories and the numbers 1, 2, 3 of visits do."""
    counts = values.value_counts()
    shares = counts / len(values)
    # One common value among many rare ones is a placeholder among ids.
    return bool(counts.iloc[0] > 4 and shares.iloc[0] > 0.2 and (len(counts) < 4 or shares.iloc[1] > 0.1))


def _holds_dates(values: pd.Series) -> bool:
    # Years would pass for the ids 1900 to 2099, of which there are too many.
    is_many_numbers = values.str.fullmatch(r"\d{4}").all() and values.astype(int).max() > 2040
    return _mostly_match(values, _DATE) and not is_many_numbers


def _holds_words(values: pd.Series) -> bool:
    return _mostly_match(values, r"\D+")


def looks_like_repeated_id(header: str, values: pd.Series) -> bool:
    """Tell whether `values`, in lower case and without blanks, may name patients, some more than once."""
    words, distinct = header_words(header), values.nunique()
    if distinct == len(values) or distinct < 2 or _names_another_thing(header):
        return False
    if link_kind(header):
        # It was passed over as a link, which is doubtful for an id, and for more words than categories have.
        return header_key(header).endswith("id") or (_holds_words(values) and distinct > 20)
    if distinct < _FEWEST_IDS or _holds_few_values(values):
        return False
    if any(word in (*ID_WORDS, *_NAME_WORDS) for word in words):
        return True
    # Many measurements may be whole numbers, but no id has a fraction.
    if (
        _holds_dates(values)
        or _mostly_match(values, _MEASURE, 0.3)
        or values.duplicated(keep=False).mean() < 0.1
    ):
        return False
    if _mostly_match(values, r"\d{1,3}"):
        return any(map(link_kind, words)) or _mostly_match(values, r"0\d+", 0.3) or _is_numbering(values)
    return _mostly_match(values, r"(?:[a-z]+ )?[\w/#.-]*\d[\w/.-]*")


def looks_like_skin_types(header: str, values: pd.Series) -> bool:
    """Tell whether a column is headed as skin colour, or holds what could be skin types or shades."""
    known = {value.lower() for value in values.unique() if not is_unknown_group(value, of_skin=True)}
    if known and _SKIN_HEADER.search(header_key(header)):
        return True
    if len(known) > 40 or _names_another_thing(header) or any(map(link_kind, header_words(header))):
        return False
    if known <= {"0", "1", "2"}:  # Any yes or no may be coded so.
        return False
    types = [value for value in known if parse_skin_type(value) or re.fullmatch(_SHADE, value)]
    return len(types) > 1 and len(types) >= 0.8 * len(known - {"0"})


def _names_another_thing(header: str) -> bool:
    words = header_words(header)
    is_patients_id = any(link_kind(word) == "patient" for word in words) and words[-1] in ID_WORDS
    return not is_patients_id and any(_OTHER_THINGS.fullmatch(word) for word in words)


def _is_numbering(values: pd.Series) -> bool:
    """Tell whether small numbers count off people: they leave no gaps, and are not the ages of a crowd."""
    numbers = values[values.str.fullmatch(r"[0-9]{1,3}")].astype(int)
    least, most, distinct = numbers.min(), numbers.max(), numbers.nunique()
    is_dense = distinct > 12 and distinct >= 0.9 * (most - least + 1)
    starts_as_count = (least <= 1 or least >= 100) and len(numbers) <= 8 * distinct
    return bool(is_dense and (most > _OLDEST or starts_as_count))


def _mostly_match(values: pd.Series, pattern: str, share: float = 0.9) -> bool:
    return bool(values.str.fullmatch(pattern).mean() >= share)
