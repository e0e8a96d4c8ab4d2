"""The usual headers of the columns of users' tables, by the role that each plays."""

from fairdisco_hub.tables.spellings import header_key

# In a table of predictions. `image` is an id here, and a file in a dataset's table.
TRUTH_ALIASES = (
    *("label", "labels", "true_label", "true_class", "y_true", "true", "truth", "ground_truth", "gt"),
    *("target", "reference", "references", "actual", "diagnosis", "class"),
)
PREDICTION_ALIASES = (
    *("prediction", "predictions", "predicted", "predicted_label", "predicted_class", "predicted_diagnosis"),
    *("pred", "preds", "pred_label", "pred_class", "y_pred", "y_hat"),
)
GROUP_ALIASES = (
    "group",
    "skin_type",
    "skin_tone",
    "fitzpatrick",
    "fitzpatrick_scale",
    "fitzpatrick_type",
    "fitzpatrick_skin_type",
    "fitspatrick",  # As PAD-UFES-20 spells it.
    "fst",
    "phototype",
)
# These count only where none of the above is present.
OTHER_SCALE_ALIASES = ("skin_tone_class", "monk", "monk_tone", "monk_skin_tone", "monk_scale", "mst")
# Several of each may be present, and any will do, so the first counts.
ROW_ID_ALIASES = (
    *("id", "hasher", "md5hash", "image_id", "isic_id", "ddi_id"),
    *("image", "image_name", "file_name", "file"),
)
# These may hold anything, so they count only where they behave as ids.
LIKELY_ID_ALIASES = (
    *("img_id", "img", "img_name", "image_file", "ddi_file", "sample_id", "example_id", "uid", "uuid"),
    *("path", "image_path", "img_path", "file_path", "fname"),
)
SOURCE_ALIASES = ("source", "atlas")
LINK_ALIASES = ("lesion_id", "case_id")
# Of several, the first counts.
SCORE_ALIASES = (
    *("prediction_probability", "confidence", "probability", "prob", "y_prob", "y_score", "score"),
    *("probabilities", "probs", "proba", "probas", "y_proba", "y_probs", "scores", "y_scores", "softmax"),
    *("pred_prob", "pred_probs", "pred_proba", "predict_proba", "y_pred_prob", "y_pred_proba", "pred_score"),
    *("predicted_probability", "predicted_prob", "predicted_score", "prediction_score", "prediction_prob"),
    *("positive_probability", "prob_positive", "prob_pos", "model_score", "risk_score", "max_prob", "conf"),
    *("logit", "logits", "y_logit", "y_logits", "pred_logit", "log_odds"),
)

# In any table, these name a patient, case, visit or lesion, and so link rows.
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


def _list_headers(kind: str) -> tuple[str, ...]:
    nouns = (*_NOUNS[kind], *_NOUNS_OF_IDS[kind])
    after = (f"{noun} {word}" for noun in nouns for word in ID_WORDS)
    # `num_patients` is a count, so only `id` may lead.
    return (*_NOUNS[kind], *after, *(f"id {noun}" for noun in nouns))


PATIENT_ALIASES = _list_headers("patient")
_KIND_OF_KEY = {header_key(header): kind for kind in LINK_KINDS for header in _list_headers(kind)}


def link_kind(header: str) -> str | None:
    """Say which of `LINK_KINDS` a header names, in any spelling. None for any other header."""
    return _KIND_OF_KEY.get(header_key(header))
