"""What earlier releases stored, brought to today's form. Readers call this, and nothing else does."""

from types import MappingProxyType
from typing import Any

from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.data import DataInfo

SETTINGS_OF_EARLIER_RELEASES: MappingProxyType[str, Any] = MappingProxyType(
    {
        "protocol": "in-domain",
        "fold": 0,
        "split": None,
        "classes": None,
        "images": None,
        "image_column": None,
        "label_column": None,
        "group_column": None,
        "patient_column": None,
        "skip_unreadable": False,
        "keep_unknown_groups": False,
        "find_duplicates": False,
        "class_map": {},
        "encoding": None,
        "method": "fairdisco",
        "recipe": "default",
        "seed": 0,
        "backbone": "resnet18.a1_in1k",
        "pretrained": True,
        "init_from": None,
        "image_size": 224,
        "trainable_blocks": None,
        "cache_features": True,
        "neck_width": 512,
        "epochs": 20,
        "batch_size": 64,
        "lr": 1e-3,
        "schedule": "cosine",
        "warmup": 0.05,
        "weight_decay": 0.0,
        "head_rate": 1.0,
        "layer_decay": 1.0,
        "feature_dropout": 0.0,
        "averaging": 0.0,
        "alpha": 1.0,
        "beta": 0.8,
        "condition_weight": 0.0,
        "method_options": {},
        "keep": "best",
        "calibrate": False,
        "half_weights": False,
        "precision": "auto",
        "compile": False,
    }
)
"""What a release did where it did not store a setting. A new setting adds a line; no line ever changes."""

_NAMED_SPLITS = {"fitz-third-v1", "milk10k-v1"}


def migrate_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Fill in the settings that a release did not store, with what that release did."""
    return SETTINGS_OF_EARLIER_RELEASES | stored


def migrate_command(command: str, settings: dict[str, Any], data: DataInfo, audit: Audit) -> str:
    """Add the flags that a command of record format 1 or 2 needs today to choose the same rows."""
    if set(str(settings["split"]).split(",")) <= _NAMED_SPLITS or settings["protocol"].startswith("paper-"):
        return command
    if not (data.public or data.synthetic):
        if audit.patients is None and settings["patient_column"] is None:
            command += " --patient-column none"
        if data.fold is not None and settings["split"] is None:
            command += " --split new"
    if settings["protocol"].startswith("out-domain") or settings["keep_unknown_groups"]:
        return f"{command} --no-find-duplicates"
    return f"{command} --drop-unknown-groups --no-find-duplicates"
