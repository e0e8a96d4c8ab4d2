"""What a column with an unknown header seems to hold. It decides only whether the user is asked."""

import re

import pandas as pd

from fairdisco_hub.tables import header_key, header_words
from fairdisco_hub.tables.links import ID_WORDS, link_kind
from fairdisco_hub.tables.spellings import is_unknown_group, skin_type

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


def holds_few_values(values: pd.Series) -> bool:
    """Tell whether a few values fill the column, as categories and the numbers 1, 2, 3 of visits do."""
    counts = values.value_counts()
    shares = counts / len(values)
    # One common value among many rare ones is a placeholder among ids.
    return bool(counts.iloc[0] > 4 and shares.iloc[0] > 0.2 and (len(counts) < 4 or shares.iloc[1] > 0.1))


def holds_dates(values: pd.Series) -> bool:
    # Years would pass for the ids 1900 to 2099, of which there are too many.
    is_many_numbers = values.str.fullmatch(r"\d{4}").all() and values.astype(int).max() > 2040
    return _mostly(values, _DATE) and not is_many_numbers


def holds_words(values: pd.Series) -> bool:
    return _mostly(values, r"\D+")


def looks_like_repeated_id(header: str, values: pd.Series) -> bool:
    """Tell whether `values`, in lower case and without blanks, may name patients, some more than once."""
    words, distinct = header_words(header), values.nunique()
    if distinct == len(values) or distinct < 2 or _names_another_thing(header):
        return False
    if link_kind(header):
        # It was passed over as a link, which is doubtful for an id, and for more words than categories have.
        return header_key(header).endswith("id") or (holds_words(values) and distinct > 20)
    if distinct < _FEWEST_IDS or holds_few_values(values):
        return False
    if any(word in (*ID_WORDS, *_NAME_WORDS) for word in words):
        return True
    # Many measurements may be whole numbers, but no id has a fraction.
    if holds_dates(values) or _mostly(values, _MEASURE, 0.3) or values.duplicated(keep=False).mean() < 0.1:
        return False
    if _mostly(values, r"\d{1,3}"):
        return any(map(link_kind, words)) or _mostly(values, r"0\d+", 0.3) or _is_numbering(values)
    return _mostly(values, r"(?:[a-z]+ )?[\w/#.-]*\d[\w/.-]*")


def looks_like_skin_types(header: str, values: pd.Series) -> bool:
    """Tell whether a column is headed as skin colour, or holds what could be skin types or shades."""
    known = {value.lower() for value in values.unique() if not is_unknown_group(value, of_skin=True)}
    if known and _SKIN_HEADER.search(header_key(header)):
        return True
    if len(known) > 40 or _names_another_thing(header) or any(map(link_kind, header_words(header))):
        return False
    if known <= {"0", "1", "2"}:  # Any yes or no may be coded so.
        return False
    types = [value for value in known if skin_type(value) or re.fullmatch(_SHADE, value)]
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
    return bool(
        is_dense and (most > _OLDEST or ((least <= 1 or least >= 100) and len(numbers) <= 8 * distinct))
    )


def _mostly(values: pd.Series, pattern: str, share: float = 0.9) -> bool:
    return bool(values.str.fullmatch(pattern).mean() >= share)
