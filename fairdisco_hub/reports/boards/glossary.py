"""Protocols, methods, figures and flags, each in a line for a reader who has not met it."""

from fairdisco_hub.auditing.wording import MEANINGS
from fairdisco_hub.records.leaks import TEST_SELECTED
from fairdisco_hub.records.result import Record
from fairdisco_hub.reports import caveats

FLAGS = {
    "test-selected": TEST_SELECTED,
    "contaminated": "It trained on some of these test images, so it is not ranked.",
    "overlap unknown": "It does not say what it trained on, which may include these test images.",
    "partial data": "Some of the dataset's images were absent.",
    "needs skin type": caveats.NEEDS_GROUP,
}

METHODS = {
    "base": "Ordinary training, with the classes balanced.",
    "resm": "Draws each class and group equally often.",
    "rewt": "Weighs rare pairs of class and group more.",
    "atrb": "Is told the group of each image.",
    "groh": "A linear classifier on a frozen backbone.",
    "adversarial": "Trains against a head that guesses the group.",
    "fairdisco": "Hides the group, and draws each class together.",
    "fairdisco-no-contrast": "FairDisCo without its contrastive loss.",
    "groupdro": "Attends most to its worst class and group.",
    "dfr": "Refits the last layer with all groups alike.",
    "erasure": "Erases the group from the features, linearly.",
    "adjusted": "Discounts how common each class is in each group.",
    "fairdisco-adjusted": "FairDisCo, discounting how common each class is in each group.",
}

METRICS = {
    "balanced_accuracy": "Balanced",
    "accuracy": "Accuracy",
    "pqd": "PQD",
    "dpm": "DPM",
    "eom": "EOM",
    "auc": "Macro AUC",
}

_AS_IN_AN_AUDIT = ("sensitivity", "specificity", "auc")
_ON_A_BOARD = {
    "positive_auc": "Many misses with a high AUC call for another threshold. It is n/a for a record "
    "that kept no scores.",
    "accuracy": "It follows the mix of classes, which differs between groups.",
    "pqd": "Small groups pull it below 1 by chance alone.",
    "dpm": "It is below 1 even for a model with no errors.",
    "eom": "Small groups pull it well below 1 by chance alone.",
}
FIGURES = {
    **{name: MEANINGS[name] for name in _AS_IN_AN_AUDIT},
    **{name: f"{MEANINGS[name]} {more}" for name, more in _ON_A_BOARD.items()},
    "missed": "The positive cases that the model called something else.",
    "score": "The balanced accuracy in the band where it is lowest, so that no model can win by being "
    "equally bad for everyone.",
    "balanced_accuracy": "The share of each class that is recognised, averaged over the classes.",
    "probe": "The balanced accuracy with which a linear classifier reads the group from the model's "
    "features, within each class. Only training runs have it.",
    "size": "The parameters used at inference.",
    "seeds": "How many times the training was repeated.",
}

_TRAINED_TYPES = {"a": "1-2", "b": "3-4", "c": "5-6"}


def method_meaning(record: Record) -> str:
    method = record.model.method
    text = METHODS.get(method, f"Trained by {method}.") if method else f"A {record.model.library} checkpoint."
    return text + (" It decides by a threshold." if "threshold" in record.settings else "")


def protocol_label(protocol: str) -> str:
    if protocol == "all":
        return "all rows"
    if "out-domain" in protocol and protocol[-1] in _TRAINED_TYPES:
        authors = "paper's, " if protocol.startswith("paper") else ""
        return f"{authors}trained on types {_TRAINED_TYPES[protocol[-1]]}"
    return protocol


def protocol_meaning(protocol: str, folds: list[int]) -> str:
    if protocol == "all":
        return "Protocol all: every row is a test row, as for a clinic that the models did not learn from."
    if "out-domain" in protocol and protocol[-1] in _TRAINED_TYPES:
        how = (
            f"the models learn from skin types {_TRAINED_TYPES[protocol[-1]]}, and are tested on the others."
        )
    else:
        how = "the test images are a part of the dataset that is kept out of training."
    if len(folds) > 1:
        how += " Five models each test a different fifth (a fold), so every image is tested once."
    elif folds:
        how += " A fold is one fifth of the dataset."
    if protocol.startswith("paper"):
        how += " As in the paper, there is no validation part, and the epoch is chosen on the test images."
    return f"Protocol {protocol}: {how}"
