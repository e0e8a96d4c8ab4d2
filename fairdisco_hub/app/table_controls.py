"""The controls of an audit: what each is called, what it passes to `audit`, and its name in a message."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.predictions.columns import NO_COLUMN, TableOptions, find_label_column
from fairdisco_hub.predictions.from_table import open_table
from fairdisco_hub.predictions.rows import parse_where
from fairdisco_hub.predictions.units import COUNTED_UNITS


@dataclass(frozen=True)
class Control:
    label: str
    hint: str
    kind: Literal["column", "columns", "classes", "choice", "text", "switch"]
    choices: tuple[str, ...] = ()
    """Those that it offers whatever the table holds."""
    usual: bool = False
    """Whether an ordinary table may need it. The others are folded away."""


_NONE = (NO_COLUMN,)
CONTROLS = {
    "label_column": Control("Label column", "The true classes.", "column", usual=True),
    "prediction_column": Control("Prediction column", "The predicted classes.", "column", usual=True),
    "score_column": Control("Score columns", "One score, or one for each class.", "columns", usual=True),
    "group_column": Control("Group columns", "Skin types or other groups.", "columns", _NONE, usual=True),
    "diagnosis_column": Control("Diagnosis column", "Each row's disease.", "column", _NONE, usual=True),
    "positive": Control("Positive class", "The class or classes not to miss.", "classes", usual=True),
    "threshold": Control("Threshold", "The score from which a row is positive.", "text", usual=True),
    "classes": Control("Class names", "For 0, 1, 2 or the scores, with commas between.", "text", usual=True),
    "merge_skin_types": Control("Join skin types", "Into the bands 1-2, 3-4 and 5-6.", "switch", usual=True),
    "patient_column": Control("Patient column", "The patients' ids.", "column", _NONE),
    "id_column": Control("Id column", "The images' ids.", "column"),
    "count_column": Control("Count column", "How many cases each row stands for.", "column", _NONE),
    "per": Control("Count per", "Each counts once, by its highest score.", "choice", tuple(COUNTED_UNITS)),
    "group_scale": Control(
        "Group scale",
        "Where the header does not tell.",
        "choice",
        ("fitzpatrick", "monk", "milk10k", "categories"),
    ),
    "where": Control("Rows", "Only these, as in split=test, seed=0.", "text"),
    "class_map": Control("Class map", "As in mel=malignant, nv=benign.", "text"),
    "prevalence": Control("Prevalence", "The positive share of your patients, such as 0.05.", "text"),
    "encoding": Control("Encoding", "Of the text, such as cp1252.", "text"),
}
"""By the argument of `audit` that each one sets."""

_LABEL_OF_FLAG = {
    "--" + {"classes": "class_names"}.get(name, name).replace("_", "-"): control.label
    for name, control in CONTROLS.items()
}
_FLAG = re.compile(
    rf"(?P<verb>\b[Gg]ive )?(?<![\w-])(?P<flag>{'|'.join(_LABEL_OF_FLAG)})(?![\w-])"
    rf"(?: (?P<value>(?:{NO_COLUMN}|fitzpatrick)\b|[^\s=]+=))?"
)
# Remedies that only a terminal or Python has.
_REWORDINGS = {
    ", or give the file that has it with --truth": ", or add the true classes to the table",
    " (in compare, also --where-a and --where-b)": "",
    "classes= or ": "",
    "a smaller --batch-size, --image-size or backbone, or fewer rows": "a smaller file",
}


def name_controls(text: str) -> str:
    """Put the app's controls in place of the flags that the audit's refusals and notes name."""

    def name_control(found: re.Match[str]) -> str:
        label, verb, value = f"“{_LABEL_OF_FLAG[found['flag']]}”", found["verb"] or "", found["value"]
        if not value:
            return f"{verb}the option {label}"
        if not verb:
            return f"the option {label} set to {value}"
        return f"{'Set' if verb.istitle() else 'set'} the option {label} to {value}"

    for old, new in _REWORDINGS.items():
        text = text.replace(old, new)
    return re.sub(r"(^|[.] |<li>)the option “", r"\1The option “", _FLAG.sub(name_control, text))


def read_controls(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the controls' values into arguments of `audit`. None of them can name a file on the server."""
    stripped = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
    given = {name: value for name, value in stripped.items() if value}
    if "classes" in given:
        given["classes"] = _split(given["classes"])
    if "where" in given:
        given["where"] = parse_where(_split(given["where"]))
    if "class_map" in given:
        pairs = [pair.rpartition("=") for pair in _split(given["class_map"])]
        given["class_map"] = {source.strip(): target.strip() for source, _, target in pairs}
        if "" in given["class_map"] or len(given["class_map"]) < len(pairs):
            raise FairDiscoError("--class-map takes each class once, as in mel=malignant, nv=benign.")
    for name in given.keys() & {"threshold", "prevalence"}:
        if not re.fullmatch(r"-?\d*[.,]?\d+", given[name]):
            raise FairDiscoError(f"--{name} must be a number, such as 0.3.")
        given[name] = float(given[name].replace(",", "."))
    return given


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


@dataclass
class Offer:
    """What the controls offer of one table."""

    columns: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    def list_choices(self, control: Control) -> list[str]:
        own = {"column": self.columns, "columns": self.columns, "classes": self.classes}
        return list(dict.fromkeys([*own.get(control.kind, []), *control.choices]))


def read_offer(path: Path, values: Mapping[str, Any]) -> Offer:
    """Read as much as can be read. The audit says what is wrong with the rest."""
    offer = Offer()
    with suppress(FairDiscoError):
        encoding = (values.get("encoding") or "").strip() or None
        table, options = open_table(path, TableOptions(values.get("label_column") or None, encoding=encoding))
        offer.columns = list(table.columns)
        if label := find_label_column(table, options):
            offer.classes = sorted(filter(None, table.text(label).unique()[: limits.CLASSES]))
    return offer
