"""The kinds of diagnosis that all datasets share, and the ways in which each is written."""

import re
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.tables.spellings import header_words, is_unknown_group, label_key, tidy_label
from fairdisco_hub.tables.table import map_values

MELANOMA = "melanoma"
BASAL_CELL_CARCINOMA = "basal cell carcinoma"
SQUAMOUS_CELL_CARCINOMA = "squamous cell carcinoma"
ACTINIC_KERATOSIS = "actinic keratosis"
OTHER_CANCER = "other cancer"
NAEVUS = "naevus"
BENIGN_KERATOSIS = "benign keratosis"
OTHER_BENIGN = "other benign"
NOT_NEOPLASTIC = "non-neoplastic"

MALIGNANT_KINDS = (MELANOMA, BASAL_CELL_CARCINOMA, SQUAMOUS_CELL_CARCINOMA, ACTINIC_KERATOSIS, OTHER_CANCER)
"""These count as malignant, as in Fitzpatrick17k."""
KINDS = (*MALIGNANT_KINDS, NAEVUS, BENIGN_KERATOSIS, OTHER_BENIGN, NOT_NEOPLASTIC)
"""Every report has them in this order."""
PRECANCEROUS_KINDS = (ACTINIC_KERATOSIS,)
CANCER_KINDS = tuple(kind for kind in MALIGNANT_KINDS if kind not in PRECANCEROUS_KINDS)

_OTHER_NAMES = {
    MELANOMA: ("mel", "mm", "ssm", "lentigo maligna", "lentigo maligna melanoma"),
    BASAL_CELL_CARCINOMA: ("bcc", "basalioma", "basal cell cancer", "basal cell epithelioma"),
    SQUAMOUS_CELL_CARCINOMA: ("scc", "cscc", "sccis", "sccka", "squamous cell cancer", "bowen disease"),
    ACTINIC_KERATOSIS: ("ak", "ack", "akiec", "solar keratosis"),
    OTHER_CANCER: ("mal_oth", "other malignant"),
    NAEVUS: ("nv", "nev", "mole", "benign melanocyte"),
    BENIGN_KERATOSIS: (
        *("bkl", "sk", "isk", "sek", "seborrheic keratosis", "benign keratosis-like lesion"),
        *("lichenoid keratosis", "solar lentigo"),
    ),
    OTHER_BENIGN: ("ben_oth", "df", "dermatofibroma", "vasc", "vascular lesion"),
    NOT_NEOPLASTIC: ("inf", "inflammatory"),
}
# Only these words may stand beside a kind's name. Any other may deny it, doubt it or name another disease.
_SUBTYPES = {
    MELANOMA: "malignant cutaneous invasive in situ nodular nm superficial spreading acral lentiginous "
    "amelanotic desmoplastic metastatic metastasis nos",
    BASAL_CELL_CARCINOMA: "nodular superficial pigmented infiltrative micronodular morpheiform morpheaform "
    "sclerosing solid cystic nos",
    SQUAMOUS_CELL_CARCINOMA: "cutaneous invasive in situ keratoacanthoma nos",
    ACTINIC_KERATOSIS: "pigmented hypertrophic",
    NAEVUS: "melanocytic nevocytic benign common congenital halo blue dysplastic atypical compound "
    "junctional dermal intradermal acral spitz pigmented spindle cell of reed nos",
    BENIGN_KERATOSIS: "pigmented irritated inflamed",
}
_SAME_WORD = {
    **dict.fromkeys(("nevus", "nevi", "naevi"), "naevus"),
    **{f"{word}s": word for word in ("melanoma", "carcinoma", "lesion", "mole", "bowen")},
    "keratoses": "keratosis",
    "seborrhoeic": "seborrheic",
}


@lru_cache(maxsize=4096)
def find_kind(text: str) -> str | None:
    """Name the kind that a usual spelling or abbreviation stands for. Give None for any other text.

    Every word must belong to that one kind, so "non-melanoma", "melanoma?" and "BCC or SCC" have none.
    """
    if "?" in text:
        return None
    words = _split_words(text)
    for kind in KINDS:
        names = [name for name in map(_split_words, (kind, *_OTHER_NAMES[kind])) if name <= words]
        if names and words <= set(_SUBTYPES.get(kind, "").split()).union(*names):
            return kind
    return None


def name_diagnoses(values: pd.Series) -> pd.Series:
    """Give each text its kind, or else its own tidy name in its commonest spelling, or '' if unknown."""
    spelling: dict[str, str] = {}
    names = {}
    for text, _ in sorted(values.value_counts().items(), key=lambda item: (-item[1], item[0])):
        tidy = tidy_label(text)
        if not is_unknown_group(tidy, of_skin=True):
            names[text] = find_kind(text) or spelling.setdefault(label_key(tidy), tidy)
    return map_values(values, names).fillna("").astype(str)


def holds_diagnoses(text: pd.Series) -> bool:
    """Tell names of diseases from yes and no, from codes, and from free text, which no record may publish."""
    if text.nunique() > 20 * limits.CLASSES:
        return False
    counts = name_diagnoses(text).value_counts().drop("", errors="ignore")
    if counts.index.str.fullmatch(r"[\W\d]+|yes|no|y|n|true|false").all() or len(counts) > limits.CLASSES:
        return False
    return 2 * (counts.drop(list(KINDS), errors="ignore") == 1).sum() < counts.sum()


def sort_diagnoses(names: Iterable[str]) -> list[str]:
    """Put the kinds first, in their order, and then other names by the alphabet."""
    distinct = set(names)
    return [*(kind for kind in KINDS if kind in distinct), *sorted(distinct - set(KINDS))]


def _split_words(text: str) -> set[str]:
    words = header_words(re.sub("['\u2019]s\\b", "", text.lower()))
    return {_SAME_WORD.get(word, word) for word in words}
