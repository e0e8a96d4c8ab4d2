"""Which kinds of diagnosis a new head predicts, and each row's among them."""

import logging

import numpy as np
import pandas as pd

from fairdisco_hub.tables import label_key
from fairdisco_hub.tables.diagnoses import KINDS, OTHER_CANCER, sort_diagnoses

log = logging.getLogger(__name__)

# Below this share in one class, a kind is not a part of a class. Above it, the rest are slips in the table.
_LEAST_AGREEMENT = 0.9


def _name_kinds(rows: pd.DataFrame) -> pd.Series:
    """Name each row's kind. Any other named diagnosis is of the rest of its class, and a blank is ''."""
    diagnoses = rows["diagnosis"].fillna("") if "diagnosis" in rows else pd.Series("", rows.index)
    return diagnoses.where(diagnoses.isin([*KINDS, ""]), rows["label"].map(_name_rest))


def _name_rest(label: str) -> str:
    return OTHER_CANCER if label_key(label) == "malignant" else f"other {label}"


def choose_kinds(train: pd.DataFrame, classes: list[str], inherited: dict[str, str]) -> dict[str, str]:
    """Give each kind with its class, or nothing where the kinds do not divide the classes.

    `inherited` are a parent's kinds. They stay if they cover the classes, so that fine-tuning begins with
    the parent's answers.
    """
    spelling = {label_key(name): name for name in classes}
    kinds = {kind: spelling[key] for kind, own in inherited.items() if (key := label_key(own)) in spelling}
    kinds = kinds if set(kinds.values()) == set(classes) else {}
    counts = pd.crosstab(_name_kinds(train), train["label"]).drop(index="", errors="ignore")
    if not counts.index.isin(KINDS).any():
        return kinds
    if (mixed := counts.max(axis=1) < _LEAST_AGREEMENT * counts.sum(axis=1)).any():
        log.info("%s is in several classes, so the head predicts the classes alone.", mixed.idxmax())
        return {}
    kinds |= counts.idxmax(axis=1).to_dict()
    kinds |= {_name_rest(name): name for name in classes if name not in kinds.values()}
    divides = set(kinds.values()) == set(classes) and len(kinds) > len(classes)
    return {kind: kinds[kind] for kind in sort_diagnoses(kinds)} if divides else {}


def encode_kinds(rows: pd.DataFrame, kinds: dict[str, str]) -> np.ndarray:
    """Give each row's position in `kinds`; -1 where it has none, or one of another class than its own."""
    if not kinds:
        return np.full(len(rows), -1)
    names = _name_kinds(rows)
    return np.where(names.map(kinds) == rows["label"], pd.Index(list(kinds)).get_indexer(names), -1)
