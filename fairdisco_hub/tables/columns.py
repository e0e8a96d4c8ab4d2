"""The headers of columns that name a patient, case, visit or lesion, and so link rows."""

from fairdisco_hub.tables.spellings import header_key

LINK_KINDS = ("patient", "case", "visit", "lesion")
"""The widest first: each may be numbered afresh within one before it."""
ID_WORDS = (
    *("id", "ids", "identifier", "uid", "uuid", "guid", "key", "code", "ref", "hash"),
    *("no", "nr", "num", "number", "nummer", "numero"),
)

# These name their kind alone, or with one of `ID_WORDS` before or after them.
_NOUNS = {
    "patient": (
        *("patient", "subject", "participant", "person", "paciente", "paziente"),
        *("mrn", "patient mrn", "pid", "subjid", "usubjid"),
    ),
    "case": ("case", "accession"),
    "visit": ("visit", "encounter"),
    "lesion": ("lesion", "lesao"),
}
# Alone these mean something else: `pT` is a tumour's stage, and `biopsy` says whether there was one.
_NOUNS_OF_IDS = {
    "patient": (
        "pt",
        "pat",
        "subj",
        "patients",
        "patienten",
        "medical record",
        "health record",
        "chart",
        "nhs",
    ),
    "case": ("specimen", "biopsy", "fall"),
    "visit": ("admission", "appointment", "consultation", "exam", "examination"),
    "lesion": ("mole",),
}


def _headers_of(kind: str) -> tuple[str, ...]:
    nouns = (*_NOUNS[kind], *_NOUNS_OF_IDS[kind])
    after = (f"{noun} {word}" for noun in nouns for word in ID_WORDS)
    # `num_patients` is a count, so only `id` may lead.
    return (*_NOUNS[kind], *after, *(f"id {noun}" for noun in nouns))


PATIENT_ALIASES = _headers_of("patient")
_KIND_OF_KEY = {header_key(header): kind for kind in LINK_KINDS for header in _headers_of(kind)}


def link_kind(header: str) -> str | None:
    """Say which of `LINK_KINDS` a header names, in any spelling. None for any other header."""
    return _KIND_OF_KEY.get(header_key(header))
