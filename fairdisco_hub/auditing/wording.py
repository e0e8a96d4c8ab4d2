"""Figures as words."""

import math

from fairdisco_hub.records.audit import Audit, Cases, Change, Comparison, Estimate
from fairdisco_hub.tables import diagnoses
from fairdisco_hub.tables.groups import Banding

_PLURALS = {
    diagnoses.ACTINIC_KERATOSIS: "actinic keratoses",
    diagnoses.NAEVUS: "naevi",
    diagnoses.BENIGN_KERATOSIS: "benign keratoses",
    diagnoses.OTHER_BENIGN: "other benign lesions",
    diagnoses.NOT_NEOPLASTIC: "non-neoplastic cases",
}


def format_interval(figure: Estimate | Change | None, sign: str = "") -> str:
    if figure is None or figure.value is None:
        return "n/a"
    return f"{figure.value:{sign}.3f} [{figure.low:{sign}.3f}, {figure.high:{sign}.3f}]"


def format_p_number(p_value: float | None, floor: float | None = None) -> str:
    """Write a p-value. One at the `floor` of its simulation stands for that or less."""
    if p_value is None:
        return "n/a"
    least = max(floor or 0, 0.001)
    return f"< {math.ceil(least * 1000 - 1e-6) / 1000:.3f}" if p_value <= least + 1e-12 else f"{p_value:.3f}"


def format_p(p_value: float, floor: float | None = None) -> str:
    number = format_p_number(p_value, floor)
    return f"p {number}" if number.startswith("<") else f"p = {number}"


def format_percent(share: float) -> str:
    """Write a whole percentage, but never 0% or 100% for what is neither."""
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def format_points(gap: float) -> str:
    """Write a difference between two shares."""
    number = f"{gap * 100:.0f}"
    return "1 point" if number == "1" else f"{number} points"


def format_count(mean: float) -> str:
    """Write a count, or its mean over seeds."""
    return f"{mean:,.1f}".removesuffix(".0")


def format_per_thousand(share: float) -> str:
    """Write how many of 1,000 people a share is, and never 0 for what is not."""
    people = share * 1000
    return "under 0.1" if 0 < people < 0.1 else format_count(people if people < 10 else round(people))


def format_missed(cases: Cases | None) -> str:
    """Write "27 of 60", to follow the word "missed" or to stand under it."""
    if cases is None:
        return "n/a"
    return f"{cases.missed:,} of {cases.positives:,}" if cases.positives else "no cases"


def name_cases(positive: str) -> str:
    """Name what is counted: "malignant cases", or "cases of class 1"."""
    is_code = positive.isdigit() or len(positive) == 1 or positive in ("true", "false", "yes", "no")
    return f"cases of class {positive}" if is_code else f"{positive} cases"


def name_diagnosis_cases(diagnosis: str) -> str:
    """Name what is counted: "melanomas", or "cases of psoriasis"."""
    if diagnosis in diagnoses.CANCER_KINDS:
        return f"{diagnosis}s"
    return _PLURALS.get(diagnosis, f"cases of {diagnosis}")


def name_precancerous(scale: str | None) -> str:
    aside = " (MILK10k's AKIEC, which also holds carcinoma in situ)" if scale == "milk10k" else ""
    return f"actinic keratoses{aside}"


def capitalise(text: str) -> str:
    """Capitalise a sentence or a header. A name with capitals of its own, such as pH, stays."""
    return text[:1].upper() + text[1:] if text.split(" ")[0].islower() else text


def title_group(measured: Audit | Comparison, key: str) -> str:
    """Name a group under a header that names the attribute."""
    return measured.groups[key].title or key


def phrase_group(measured: Audit | Comparison, key: str) -> str:
    """Name a group in a sentence: "skin type 5", "Site North"."""
    return f"{measured.attribute} {title_group(measured, key)}"


def find_banding(measured: Audit | Comparison) -> Banding:
    """Find what names the keys of `bands`, in a diagnosis, a gate or a comparison."""
    titles = {key: title_group(measured, key) for key in measured.groups}
    return Banding(measured.scale or "categories", measured.attribute, titles)


def phrase_band(banding: Banding, band: str) -> str:
    """Name a band in a sentence: "types 5-6", "Site North"."""
    return banding.short(band) if band in banding.bands else banding.in_words(band)
