"""The usual headers of users' tables, by the role that each plays. `columns.yaml` lists them."""

from pathlib import Path

from fairdisco_hub.files import read_mapping
from fairdisco_hub.tables.spellings import header_key

_HEADERS = read_mapping(Path(__file__).with_suffix(".yaml"), "list of headers")

TRUTH_ALIASES = tuple(_HEADERS["truth"])
PREDICTION_ALIASES = tuple(_HEADERS["prediction"])
GROUP_ALIASES = tuple(_HEADERS["group"])
OTHER_SCALE_ALIASES = tuple(_HEADERS["other_scale"])
ROW_ID_ALIASES = tuple(_HEADERS["row_id"])
LIKELY_ID_ALIASES = tuple(_HEADERS["likely_id"])
SOURCE_ALIASES = tuple(_HEADERS["source"])
LINK_ALIASES = tuple(_HEADERS["link"])
SCORE_ALIASES = tuple(_HEADERS["score"])
IMAGE_ALIASES = tuple(_HEADERS["image"])
ID_ALIASES = tuple(_HEADERS["id"])
LABEL_ALIASES = tuple(_HEADERS["label"])
DIAGNOSIS_ALIASES = tuple(_HEADERS["diagnosis"])
SPLIT_ALIASES = tuple(_HEADERS["split"])
SPLIT_FILE_ID_ALIASES = tuple(_HEADERS["split_file_id"])
SPLIT_HEADER_WORDS = frozenset(_HEADERS["split_words"])
ID_WORDS = tuple(_HEADERS["id_words"])
LINK_KINDS = ("patient", "case", "visit", "lesion")
"""What may link rows. The widest comes first: each may be numbered afresh within one before it."""


def _list_headers(kind: str) -> tuple[str, ...]:
    nouns = (*_HEADERS["nouns"][kind], *_HEADERS["nouns_of_ids"][kind])
    after = (f"{noun} {word}" for noun in nouns for word in ID_WORDS)
    # `num_patients` is a count, so only `id` may lead.
    return (*_HEADERS["nouns"][kind], *after, *(f"id {noun}" for noun in nouns))


PATIENT_ALIASES = _list_headers("patient")
_KIND_OF_KEY = {header_key(header): kind for kind in LINK_KINDS for header in _list_headers(kind)}


def link_kind(header: str) -> str | None:
    """Say which of `LINK_KINDS` a header names, in any spelling. None for any other header."""
    return _KIND_OF_KEY.get(header_key(header))
