"""The many ways in which one header, label or skin type is written."""

import math
import re
import unicodedata

import numpy as np
import pandas as pd

BANDS = ("1-2", "3-4", "5-6")
BLANKS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "-", "--", "?"})
_UNKNOWN_GROUPS = BLANKS | {"unknown", "unk", "missing", "not known", "not recorded"}
# Of another attribute these may be real values: no marking, or one side of a signed code.
_UNKNOWN_SKIN = _UNKNOWN_GROUPS | {"-1", "none", "none_identified", "none_selected"}

_TYPES = {
    spelling: str(number)
    for number, roman in enumerate(("i", "ii", "iii", "iv", "v", "vi"), 1)
    for spelling in (str(number), f"0{number}", roman)
}
_TYPE_WORDS = re.compile(r"(?:(?:fitzpatrick|fitz|skin|phototypes?|types?|fst|t(?=\d))[\s_:.-]*)+")
_PAIR_JOINT = re.compile(r"\s*(?:[-/&+_]|to|and)\s*")
# "pale (I-II)", "V-VI (dark)", "light: 1-2" and "dark V-VI".
_SHADE = (
    r"(?:very|light|pale|fair|white|medium|mid|intermediate|olive|tan|brown|dark|deep|black)(?:e?r|e?st)?"
)
_SHADES = re.compile(rf"(?<![a-z])(?:{_SHADE}[\s_:,/-]*)+(?![a-z])")
_ABOUT_SKIN = re.compile(rf"\b{_SHADE}\b|skin|burn|fitz|fst")
_NUMBER_WORDS = dict(zip(("one", "two", "three", "four", "five", "six"), "123456", strict=True))
_BRACKETED = re.compile(r"([^()]*)\(([^()]*)\)")
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?\s*%?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
# Only after Latin letters: in other scripts a combining mark makes another letter.
_ACCENTS = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")


def cell_text(value: object) -> str:
    """Write a typed cell as a text file would hold it: 3.0 is "3" and a missing value is ""."""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    return str(value)


def tidy_label(text: str) -> str:
    """Tidy text into lower case, single spaces, plain hyphens, and "1" for "1.0"."""
    tidy = " ".join(unicodedata.normalize("NFKC", text).lower().translate(_DASHES).split())
    if parse_number(tidy) is not None and "e" in tidy and ("+" in tidy or "." in tidy):
        return cell_text(parse_number(tidy))  # NumPy's savetxt writes 1 as 1.000000000000000000e+00.
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(tidy)) else tidy


def label_key(text: object) -> str:
    """Give the form in which a label's spellings are equal: no case, no accents, one kind of word gap."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFD", tidy_label(cell_text(text)).casefold()))
    return re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])", "-", unicodedata.normalize("NFC", plain))


def header_key(name: object) -> str:
    """Give the form in which "Skin Type", "skin_type" and "skinType" are equal."""
    return re.sub(r"[\W_]+", "", label_key(name))


def header_words(name: str) -> list[str]:
    """Split a header, or a file's name, into words in lower case: "isTest_2" gives is, test and 2."""
    return re.findall(r"[^\W\d_]+|\d+", label_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def parse_number(text: str) -> float | None:
    """Give the value of lower-case text such as "0.5", "0,5" or "50%"; None if it is no number."""
    if not _NUMBER.fullmatch(text):
        return None
    return float(text.rstrip("%").replace(",", ".")) / (100 if text.endswith("%") else 1)


def parse_numbers(text: str) -> np.ndarray:
    """Give the numbers of a list as Python, JSON, NumPy or torch prints it; none if it is anything else."""
    inside = re.sub(r"np\.\w+|^\s*(?:tensor|array)|(?<=\]),\s*[a-z_]+=.*", "", text)
    try:
        return np.array(re.sub(r"[\[\](),;]", " ", inside).split(), dtype=float)
    except ValueError:
        return np.zeros(0)


def is_unknown_group(text: str, *, of_skin: bool) -> bool:
    return tidy_label(text) in (_UNKNOWN_SKIN if of_skin else _UNKNOWN_GROUPS)


def parse_skin_type(text: str) -> str | None:
    """Parse "1" to "6" or one of `BANDS`, perhaps with words beside it; None for anything else."""
    tidy = tidy_label(text)
    if found := parse_bare_skin_type(tidy):
        return found
    if (parts := _BRACKETED.fullmatch(tidy)) and _ABOUT_SKIN.search(tidy):
        types = {parse_bare_skin_type(part) for part in parts.groups()} - {None}
        return types.pop() if len(types) == 1 else None
    if tidy in _NUMBER_WORDS:  # Alone, "two" could be anything.
        return None
    in_digits = re.sub("[a-z]+", lambda word: _NUMBER_WORDS.get(word[0], word[0]), tidy)
    return parse_bare_skin_type(_SHADES.sub("", in_digits).strip(" _:,-"))


def parse_bare_skin_type(text: str) -> str | None:
    """Parse a skin type that no words describe."""
    bare = tidy_label(_TYPE_WORDS.sub("", tidy_label(text)))
    if bare in _TYPES:
        return _TYPES[bare]
    ends = list(bare) if bare.isdigit() else _PAIR_JOINT.split(bare)
    pair = "-".join(_TYPES.get(end, "?") for end in ends)
    return pair if pair in BANDS else None


def parse_group(value: object) -> str | None:
    """Parse a value as a skin type where it is one, None where it is unknown, and else as tidy text."""
    text = cell_text(value)
    return None if is_unknown_group(text, of_skin=True) else parse_skin_type(text) or tidy_label(text)


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running text as a formula. The reader takes the leading quote off again."""
    return f"'{text}" if re.match(r"'*[=+\-@]", text) else text
