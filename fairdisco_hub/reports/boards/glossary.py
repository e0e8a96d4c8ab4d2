"""Protocols, methods, metrics and flags are each explained in a line, for a reader who has not met them."""

from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.auditing.like_for_like import BASELINE
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.metrics.worst_case import FEWEST_CASES
from fairdisco_hub.records.leaks import TEST_SELECTED
from fairdisco_hub.records.result import Record
from fairdisco_hub.reports import caveats
from fairdisco_hub.reports.boards.links import Links

FLAG_MEANINGS = {
    "test-selected": TEST_SELECTED,
    "contaminated": "It trained on some of these test images, so it is not ranked.",
    "overlap unknown": "It does not say what it trained on, which may include these test images.",
    "partial data": "Some of the dataset's images were absent.",
    "needs skin type": caveats.NEEDS_GROUP,
}

SCORE_MEANINGS = {
    "worst_case_auc": (
        METRICS["worst_case_auc"].title,
        f"The lowest AUC of any band or kind of cancer with {FEWEST_CASES} cases or more, against all the "
        "other cases. No threshold changes it, and 0.5 is a guess.",
    ),
    "worst_group_balanced_accuracy": (
        "Balanced accuracy, worst band",
        "The balanced accuracy in the band or group where it is lowest.",
    ),
}
"""The title and the meaning of each metric that may rank a board."""
RANKS = (
    "Entries share a rank (=) until a paired test finds one beaten by one of them. An entry whose interval "
    "reaches chance has no rank."
)

_ON_A_BOARD = {
    "sensitivity_gap": "Here it is between bands, where the groups have them.",
    "positive_auc": "It is n/a for a record that kept no probabilities.",
    "accuracy": "It follows the mix of classes, which differs between groups.",
    "pqd": "Small groups pull it below 1 by chance alone.",
    "dpm": "It is below 1 even for a model with no errors.",
    "eom": "Small groups pull it well below 1 by chance alone.",
}
_NO_CHECKPOINTS = {"onnx": "An ONNX file.", "function": "A function, scored from Python."}
_TRAINED_TYPES = {"out-domain-a": "1-2", "out-domain-b": "3-4", "out-domain-c": "5-6"}


def explain_metric(name: str) -> str:
    return f"{METRICS[name].meaning} {_ON_A_BOARD.get(name, '')}".strip()


def explain_method(record: Record) -> str:
    model = record.model
    kind = _NO_CHECKPOINTS.get(model.library, f"A {model.library} checkpoint.")
    unexplained = f"Trained by {model.method}." if model.method else kind
    text = model.method_description or unexplained
    return f"{text} It decides by a threshold." if "threshold" in record.settings else text


def list_keywords(entry: Entry, links: Links) -> list[str]:
    """List the words beside its name under which a reader may look for an entry."""
    method, folder = entry.record.model.method, links.find_folder(entry.runs)
    words = [entry.name, method, "baseline" if method == BASELINE else None, folder and folder.name]
    return [word for word in words if word]


def label_protocol(protocol: str) -> str:
    if protocol == "all":
        return "all rows"
    if types := _TRAINED_TYPES.get(protocol.removeprefix("paper-")):
        authors = "paper's, " if protocol.startswith("paper") else ""
        return f"{authors}out of domain: trained on types {types}"
    return protocol


def explain_protocol(protocol: str, folds: list[int]) -> str:
    if protocol == "all":
        return "Protocol all: every row is a test row, as for a clinic that the models did not learn from."
    if types := _TRAINED_TYPES.get(protocol.removeprefix("paper-")):
        how = f"the models learn from skin types {types}, and are tested on the others."
    else:
        how = "the test images are a part of the dataset that is kept out of training."
    if len(folds) > 1:
        how += " Five models each test a different fifth (a fold), so every image is tested once."
    elif folds:
        how += " A fold is one fifth of the dataset."
    if protocol.startswith("paper"):
        how += " As in the paper, there is no validation part, and the epoch is chosen on the test images."
    return f"Protocol {protocol}: {how}"
